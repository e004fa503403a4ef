"""The batch page, on a real supervisor over the in-memory back end."""

import time

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, GradingSpec, ModelSpec
from sandtower.protocol import commands as cmd
from sandtower.ui.state import batch
from tests.support.endpoint import status
from tests.support.operator import console
from tests.support.recording import a_graded_batch
from tests.support.tower import only

FOUR = GradingSpec(expected="4")


async def run_batch(tower, steps_by_name, **fields):
    specs = [
        tower.spec(tower.endpoint.script(f"Do {name}.", *steps), name=name, **fields)
        for name, steps in steps_by_name.items()
    ]
    tasks = await tower.submit(*specs)
    return [await tower.ended(task) for task in tasks]


async def test_it_opens_on_the_selected_tasks_batch_and_offers_the_others(memory_tower):
    tower = memory_tower
    async with console(tower.home) as operator:
        await operator.press("7")
        await operator.sees("No batches yet.", "N new task")
        (old,) = await run_batch(tower, {"old": [["5", "4"]]}, grading=FOUR)
        await operator.sees(f"Batch {old.batch}", "1 got it wrong")
        (new,) = await run_batch(tower, {"new": ["Done."]})
        await operator.press("R")
        await operator.confirm("Retry old?")
        await operator.sees("1 retry", "✓ 1 passed", "nothing has gone wrong")

        await operator.press("b")
        await operator.sees("Batches, newest first", new.batch)
        await operator.press("enter")
        await operator.sees(f"Batch {new.batch}", "1 of 1 ended")
        assert "PASS RATE" not in operator.screen

        await operator.press("escape")
        await operator.sees("old retried")
        assert operator.main.selected_task.original == old.id
        await operator.press("7")
        await operator.sees(f"Batch {old.batch}", "PASS RATE")


async def test_groups_without_a_remedy_get_their_natural_next_step(memory_tower):
    tower = memory_tower
    steps = {f"ask-{n}": [f"Which year do you mean, number {n}?", "Done."] for n in (1, 2, 3)}
    steps |= {f"sorry-{n}": ["I'm sorry, I cannot open it.", "Done."] for n in (1, 2)}
    await run_batch(tower, steps)
    async with console(tower.home, (80, 24)) as operator:
        await operator.press("7")
        await operator.sees("f answer each")
        await operator.press("f")
        for n in (1, 2, 3):
            await operator.sees(f"Answer ask-{n} ({n} of 3)", f"number {n}?")
            operator.hit(*f"202{n}", "enter")
        await operator.sees("f read the advice")
        await operator.press("f")
        await operator.sees("Give the team what it lacks")
        await operator.press("escape", "m")
        await operator.sees("say to 2 tasks")
        operator.hit(*"Try harder.", "enter")
        await operator.sees("5 of 5 ended", "nothing has gone wrong")
    heard = {name: tower.endpoint.heard(f"Do {name}.").split("\n")[-1] for name in steps}
    assert [text.split()[-1] for text in heard.values()] == [
        *("2021", "2022", "2023", "harder.", "harder.")
    ]


async def test_a_check_that_could_not_run_is_run_again(memory_tower, gates):
    (task,) = await run_batch(memory_tower, {"sum": ["4"]})
    gates.fail("start", SandtowerError("There is no room."))
    await memory_tower.call(cmd.CheckTasks(select=only(task.id), grading={"check": "true"}))
    async with console(memory_tower.home) as operator:
        await operator.press("7")
        await operator.sees("1 could not be checked", "f check again")
        await operator.press("f")
        await operator.sees("now true")
        await operator.press("enter")
        await operator.sees("Checked sum: 1 passed.", "nothing has gone wrong")


async def test_the_selection_stays_while_groups_come_and_grow(memory_tower):
    tower = memory_tower
    steps = {"wrong": ["5"], "a": ["4"], "b": ["4"], "c": ["4"]}
    wrong, *right = await run_batch(tower, steps, grading=FOUR)
    async with console(tower.home) as operator:
        await operator.press("7")
        await operator.sees("▌✗ 1 got it wrong")
        await operator.press("tab")
        for task in right[:2]:
            tower.endpoint.script(task.spec.prompt, "4", "Which year do you mean?")
            await tower.call(cmd.Say(task=task.id, text="Go on.", credentials=Credentials()))
        await tower.call(cmd.SetGrade(select=only(right[2].id), grade="failed"))
        await operator.sees("2 asked you a question", "▌✗ 2 got it wrong")
        page = operator.app.screen
        assert [row.group and row.group.kind for row in page.groups.rows] == [
            *(None, "wrong", "question")
        ]
        assert page.selected_task.id == wrong.id

        await operator.press("j", "enter")
        await operator.sees("2 c ─ Transcript")
        await operator.press("7")
        await operator.sees("▌✗ 2 got it wrong", "▌✗ c ")


async def test_a_group_is_resumed_or_dismissed_and_the_batch_is_pruned(memory_tower):
    tower = memory_tower
    (other,) = await run_batch(tower, {"other": ["Done."]})
    steps = {name: [[status(400, "No."), "4"]] for name in ("a", "b")} | {"wrong": ["5"]}
    model = ModelSpec(base_url=tower.endpoint.url, retries=0)
    await run_batch(tower, steps, grading=FOUR, model=model)
    async with console(tower.home) as operator:
        await operator.press("7")
        await operator.sees("▌? 2 failed at the model")
        await operator.press("r")
        await operator.sees("✓ 2 passed", "▌✗ 1 got it wrong")
        for retries in ("1 retry", "2 retries"):
            await operator.press("G", "R")
            await operator.confirm("Retry wrong?")
            await operator.sees(retries, "3 of 3 ended", "1 got it wrong")
        await operator.press("G", "-")
        await operator.sees("nothing has gone wrong", "wrong dismissed")
        await operator.press("delete")
        await operator.confirm("Prune 5 tasks?")
        await operator.sees("Pruned 5 tasks.", f"Batch {other.batch}")
    assert [task.id for task in await tower.call(cmd.ListTasks())] == [other.id]


async def test_a_large_batch_is_listed_once_and_summed_up_seldom(memory_tower, monkeypatch):
    tower, calls = memory_tower, []
    tower.endpoint.script("Wait", tower.endpoint.hang)
    tasks = await tower.submit(*(tower.spec(f"Wait {n}") for n in range(1000)), parallel=1)
    async with console(tower.home) as operator:
        call = operator.link.call

        async def counted(command):
            calls.append(type(command))
            return await call(command)

        monkeypatch.setattr(operator.link, "call", counted)
        await operator.press("7")
        await operator.sees("0 of 1,000 ended")
        began = time.monotonic()
        for task in tasks[-100:]:
            await tower.call(cmd.Kill(select=only(task)))
        await operator.sees("100 of 1,000 ended")
        assert calls.count(cmd.ListTasks) == 1
        assert calls.count(cmd.GetBatch) <= 2 + (time.monotonic() - began) / batch.LEAST_REST


async def test_many_models_give_way_to_the_groups_until_it_is_zoomed(play):
    day = a_graded_batch()
    for n in range(12):
        day.answer(f"more-{n}", "4", "passed", model=ModelSpec(name=f"model-{n}"), grading=FOUR)
    async with play(day, (80, 24)) as operator:
        await operator.press("7")
        await operator.sees("z shows more", "2 ran out of memory", "EXPECTED")
        await operator.press("z")
        await operator.sees("model-7", "2 ran out of memory")
