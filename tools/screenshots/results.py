"""A graded batch, and an attempt at a fix, for the pictures of the batch page and of Changes."""

import tempfile
from pathlib import Path

from sandtower.core.spec import GradingSpec, ModelSpec, SandboxSpec
from sandtower.core.units import MIB
from sandtower.ui.widgets.messages import GoTo
from tests.support.endpoint import python, shell

_TOWNS = "Aberdeen Bergen Cork Delft Essen Faro Ghent Hull Izmir Jena Kiel Lyon Malmo Nice"
_PRICES = '''"""What an order costs."""

RATES = {"standard": 0.20, "reduced": 0.05}


def total(prices, rate="standard", discount=0):
    net = sum(prices)
    tax = net * RATES[rate]
    return round(net - discount + tax, 2)
'''
_TEST = "import prices\ndef test_discount(): assert prices.total([100], discount=10) == 108\n"
_FIX = """sed -i 's/net - discount/net/; s/sum(prices)/& - discount/' shop/prices.py
echo '- A discount is taken off before tax.' > shop/CHANGES.md"""


async def show_results(tower, operator, camera):
    ids = await tower.submit(*_questions(tower))
    await _select(tower, operator, ids)
    await operator.press("7")
    await operator.sees("14 of 14 ended", "got it wrong", "ran out of memory")
    await operator.press("k")
    await operator.sees("revenue-nice")
    camera.take("batch")

    with tempfile.TemporaryDirectory() as folder:
        ids = await tower.submit(_fix(tower, Path(folder, "shop")))
    await _select(tower, operator, ids)
    await operator.press("d")
    await operator.sees("sum(prices) - discount")
    camera.take("changes")


async def _select(tower, operator, ids):
    for task in ids:
        await tower.ended(task)
    operator.app.post_message(GoTo("tasks", ids[:1]))
    await operator.handled()


def _questions(tower):
    for number, town in enumerate(_TOWNS.split()):
        total = 98_400 + 7_310 * number
        steps = [f"The revenue in {town} was {total * (10 if number in (2, 9) else 1):,}."]
        if number in (4, 7, 11):
            steps = [python("rows = b'x' * 2**28"), "The file is too large for me to add up."]
        elif number == 5:
            steps = ["Do you mean the calendar year, or the fiscal year?"]
        prompt = tower.endpoint.script(f"What was the revenue last year in {town}?", *steps)
        grading = GradingSpec(expected=str(total))
        sandbox = SandboxSpec(memory=128 * MIB, workspace=64 * MIB)
        name = f"revenue-{town.lower()}"
        yield tower.spec(prompt, name=name, model=_model(tower), grading=grading, sandbox=sandbox)


def _fix(tower, shop):
    shop.mkdir()
    (shop / "prices.py").write_text(_PRICES)
    (shop / "test_prices.py").write_text(_TEST)
    prompt = tower.endpoint.script("Fix the failing test.", shell(_FIX), "It was taxed first.")
    fields = {"inputs": (str(shop),), "grading": GradingSpec(check="pytest -q")}
    return tower.spec(prompt, name="fix-discount", model=_model(tower), **fields)


def _model(tower):
    return ModelSpec(name="scripted model", base_url=tower.endpoint.url, price=(1, 4))
