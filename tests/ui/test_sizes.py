"""Every page and dialog outlives the smallest terminals, and is whole again afterwards."""

import pytest
from textual import events
from textual.geometry import Size

from tests.support.endpoint import python
from tests.support.operator import console
from tests.support.recording import a_working_day

ROOMY = (120, 36)
TINY = [(1, 1), (5, 24), (12, 4)]

# The keys that lead from each to the next, and something that it shows.
PAGES = [
    ("1", "Tasks"),
    ("2", "Transcript"),
    *[("]", tab) for tab in ("Procs", "Net", "Files", "changed no files", "Receipt")],
    ("3", "print(1)"),
    ("4", "cores"),
    ("v", "print(1)"),
    ("V", "changed no files"),
    ("7", "0 of 1 ended"),
    ("5", "Reaper"),
    ("6", "Audit"),
]
DIALOGS = [
    ("N", "What should the team do?"),
    ("N ctrl+o", "Add an input"),
    ("?", "Keys"),
    (":", "Commands"),
    ("T", "sandtower-light"),
    ("S", "Tasks at once"),
    ("/", "filter"),
    ("m", "say"),
    ("w", "Verdict"),
    ("x", "Kill"),
    ("L", "Limits of"),
    ("F", "Fork"),
    ("E", "Export"),
    ("7 b", "Batches"),
    ("q", "still live"),
    ("3 e", "Edit"),
    ("3 M", "Make a rule"),
]


async def resize(operator, size):
    operator.app.post_message(events.Resize(Size(*size), Size(*size)))

    def painted():
        lines = operator.screen.split("\n")
        return (len(lines[0]), len(lines)) == size

    await operator.until(painted, f"a screen of {size}")
    await operator.press("f12")  # Any key brings the panes up to date.


async def shrink_and_restore(operator, shown):
    await operator.sees(shown)
    for size in (*TINY, ROOMY):
        await resize(operator, size)
    await operator.sees(shown)


@pytest.fixture
async def operator(memory_tower):
    await memory_tower.request(await memory_tower.start(python("print(1)"), approve="ask"))
    async with console(memory_tower.home, ROOMY) as operator:
        yield operator


async def test_every_page(operator):
    for key, shown in PAGES:
        await operator.press(key)
        await shrink_and_restore(operator, shown)


async def test_every_dialog(operator):
    for keys, shown in DIALOGS:
        await operator.press("1")
        for key in keys.split():
            await operator.press(key)
            if key == "3":
                await operator.armed()
        await operator.until(lambda: operator.app.screen.is_modal, shown)
        await shrink_and_restore(operator, shown)
        while operator.app.screen.is_modal:
            await operator.press("escape")


async def test_a_form_opened_five_columns_wide_keeps_what_is_typed(play):
    async with play(a_working_day(), (5, 24)) as operator:
        await operator.press("N")
        await operator.until(lambda: "╭" in operator.screen, "the form")
        await operator.type("数えて")
        await resize(operator, ROOMY)
        await operator.sees("New task", "数えて")


async def test_code_that_does_not_fit_is_not_armed(play):
    day = a_working_day()
    async with play(day, (9, 24)) as operator:
        await operator.press("3")
        await operator.sees("Too small")
        assert operator.queue.guard.wait is None
        await resize(operator, ROOMY)
        await operator.armed()
