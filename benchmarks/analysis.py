"""Ten questions of one large CSV file, with a kernel and without, beside other ways to ask them."""

import asyncio
import contextlib
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

from benchmarks.rig import Row, ratio_row, rig, scratch_home
from benchmarks.rivals import Rivals
from sandtower.core.spec import SandboxSpec
from sandtower.demo.endpoint import Exchange
from sandtower.protocol import commands as cmd
from sandtower.sandbox.plugins import open_backend

_BYTES = 50_000_000
_RUNS = 7
_LOAD = "import pandas as pd\ndf = pd.read_csv('orders.csv', parse_dates=['day'])\n"
_QUESTIONS = [
    f"print({expression})"
    for expression in (
        "df.shape, df.isna().sum().sum()",
        "df[['units', 'price']].describe()",
        "df.groupby('region')['units'].sum()",
        "(df.units * df.price).groupby(df['product']).sum().nlargest(5).round()",
        "df.groupby(df.day.dt.month)['price'].mean().round(2)",
        "df.customer.nunique()",
        "df.pivot_table(index='region', columns='channel', values='units', aggfunc='sum')",
        "round(df.units.corr(df.price), 4)",
        "df.groupby('customer')['price'].sum().nlargest(3).round()",
        "df[df.price > df.price.quantile(0.99)].channel.value_counts()",
    )
]
# The first loads the file, and the others use what it loaded.
_CELLS = [_LOAD + _QUESTIONS[0], *_QUESTIONS[1:]]
_SCRIPTS = [_LOAD + question for question in _QUESTIONS]
_THROUGH_JUPYTER = f"""
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel()
for cell in {_CELLS!r}:
    client.execute_interactive(cell)
manager.shutdown_kernel(now=True)
"""


async def notebook() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, scratch_home() as home:
        orders = Path(folder, "orders.csv")
        async with open_backend(os.environ, home.cache) as backend, rig(_ask_in_turn) as tower:
            rivals = Rivals(backend.engine, await backend.image(None, print))

            async def whole_task(kernel: bool) -> str:
                how = "cells" if kernel else "scripts"
                spec = tower.spec(how, inputs=(str(orders),), sandbox=SandboxSpec(kernel=kernel))
                (task,) = await tower.run([spec])
                blocks = await tower.connection.call(cmd.GetBlocks(tasks=(task.id,)))
                return "".join(block.output for block in blocks[task.id])

            async def one_process() -> str:
                return await rivals.bare("\n".join(_CELLS), orders)

            async def beside_bare(way: Callable[[], Awaitable[str]], runs: int) -> list[float]:
                pairs = [await _time_both(way, one_process, orders) for _ in range(runs)]
                return [median(times) for times in zip(*pairs, strict=True)]

            taken = await beside_bare(lambda: whole_task(True), _RUNS)
            rows = [ratio_row("ten questions of 50 MB, with a kernel", *taken, "one process", 1.5)]
            with_jupyter = await backend.build_image(["ipykernel"], False, lambda _: None)
            with contextlib.ExitStack() as made:
                made.callback(backend.engine.api.remove_image, with_jupyter.reference)
                jupyter = Rivals(backend.engine, with_jupyter)
                ways: dict[str, Callable[[], Awaitable[str]]] = {
                    "with no kernel": lambda: whole_task(False),
                    "a Jupyter kernel": lambda: jupyter.bare(_THROUGH_JUPYTER, orders),
                    "AutoGen's executor": lambda: rivals.stock_blocks(_SCRIPTS, orders),
                }
                for name, way in ways.items():
                    taken = await beside_bare(way, 3)
                    rows.append(ratio_row(f"  {name}", *taken, "one process", None))
    return rows


async def _time_both(
    way: Callable[[], Awaitable[str]], baseline: Callable[[], Awaitable[str]], orders: Path
) -> list[float]:
    """On a file that no store has seen. Both must print the same answers."""
    await asyncio.to_thread(_write_orders, orders)
    times, outputs = [], []
    for run in (way, baseline):
        began = time.perf_counter()
        outputs.append(await run())
        times.append(time.perf_counter() - began)
    # The SDK's own exec drops early output now and then.
    if outputs[0].split()[-100:] != outputs[1].split()[-100:] or "Traceback" in outputs[0]:
        raise RuntimeError(f"The answers differ: {outputs}")
    return times


def _ask_in_turn(exchange: Exchange) -> None:
    """A model that answers at once, with one question in each turn."""
    messages = exchange.body["messages"]
    blocks = _CELLS if "cells" in messages[1]["content"] else _SCRIPTS
    turn = sum(message["role"] == "assistant" for message in messages)
    exchange.reply(f"```python\n{blocks[turn]}\n```" if turn < len(blocks) else "Done.")


def _write_orders(path: Path) -> None:
    chance, regions = random.Random(), ("north", "south", "east", "west")
    with path.open("w") as file:
        size = file.write("day,region,channel,product,customer,units,price\n")
        while size < _BYTES:
            size += file.write(
                f"2025-{chance.randint(1, 12):02}-{chance.randint(1, 28):02},"
                f"{chance.choice(regions)},{chance.choice(('shop', 'web', 'phone'))},"
                f"product {chance.randrange(200)},customer {chance.randrange(50_000)},"
                f"{chance.randint(1, 20)},{chance.uniform(1, 500):.2f}\n"
            )
