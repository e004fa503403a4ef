"""The main screens against `screens/`. UPDATE_SCREENS=1 writes those files anew."""

import os
from pathlib import Path

import pytest

from sandtower.client.changes import TaskChanges
from sandtower.core.changes import FileChange
from tests.support.recording import NOW, Recording, a_graded_batch, a_working_day

SCREENS = Path(__file__).with_name("screens")


async def matches(operator, name, *ready):
    await operator.sees(*ready)
    path = SCREENS / f"{name}.txt"

    def shown():
        return "".join(f"{line.rstrip()}\n" for line in operator.screen.split("\n"))

    if os.environ.get("UPDATE_SCREENS"):
        await operator.pilot.pause(0.5)
        path.write_text(shown(), encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    try:
        await operator.until(lambda: shown() == expected, f"the screen in {path.name}")
    except AssertionError:
        assert shown() == expected  # for pytest's diff
        raise


@pytest.mark.parametrize("size", [(120, 36), (80, 24)], ids=["120x36", "80x24"])
async def test_the_main_screens(play, size):
    day, suffix = a_working_day(), "-{}x{}".format(*size)
    async with play(day, size) as operator:
        await matches(operator, f"overview{suffix}", "1 STUCK", "verified")
        await operator.press("3")
        await matches(operator, f"approval{suffix}", "● armed")
        await operator.press("!", "w")
        await matches(operator, f"why{suffix}", "Verdict")
        await operator.press("escape", "j", "]", "]")
        await matches(operator, f"network{suffix}", "⊘ blocked")
        await operator.press("4")
        await matches(operator, f"fleet{suffix}", "cores")
        await operator.press("5")
        await matches(operator, f"reaper{suffix}", "! orphan")


@pytest.mark.parametrize("size", [(200, 50), (120, 36), (80, 24)], ids="{0[0]}x{0[1]}".format)
async def test_the_batch_page(play, size):
    async with play(a_graded_batch(), size) as operator:
        await operator.press("7")
        await operator.sees("2 got it wrong")
        await operator.press("g")
        await matches(operator, "batch-{}x{}".format(*size), "All tasks")


class RecordedChanges:
    warnings = ()
    files = (
        FileChange(path="calc/README.md", kind="renamed", old_path="calc/README"),
        FileChange(path="calc/calc.py", kind="changed", added=1, removed=1),
        FileChange(path="calc/chart.png", kind="added", binary=True, size_after=2048),
        FileChange(path="calc/old.py", kind="deleted", removed=12),
    )

    @classmethod
    async def open(cls, *_, **__):
        return cls()

    async def patch(self, path):
        hunk = "@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
        return f"--- a/{path}\n+++ b/{path}\n{hunk}"

    async def close(self):
        pass


@pytest.mark.parametrize("size", [(120, 36), (80, 24)], ids=["120x36", "80x24"])
async def test_the_changes_tab(play, size, monkeypatch):
    monkeypatch.setattr(TaskChanges, "open", RecordedChanges.open)
    async with play(a_graded_batch(), size) as operator:
        await operator.sees("fix-bug")
        await operator.press(*"!!!!d")
        await matches(operator, "changes-{}x{}".format(*size), "return a + b")


async def test_old_figures_and_an_image_build(play):
    day = Recording()
    day.status = day.status.model_copy(update={"activity": "Step 3/7 : RUN pip install pandas"})
    day.start("slow", 60, "Wait.", cpu=50)
    day.run("slow", 30, "wait()")
    day.note("slow", sample=day.vitals["slow"].sample.model_copy(update={"at": NOW - 9}))
    async with play(day) as operator:
        await matches(operator, "stale-120x36", "stale: 9s old", "~50%", "wait()")
        assert "Approvals" not in operator.screen


async def test_fifty_tasks_on_the_same_code_take_two_keys(play):
    batch = Recording()
    for n in range(50):
        batch.start(f"task-{n}", 9, "Count.")
        batch.ask(f"task-{n}", 5, "print(1)")
    async with play(batch) as operator:
        await operator.sees("50 APPROVALS")
        await operator.press("3")
        await operator.until(lambda: operator.queue.group_guard.armed, "the group to arm")
        await operator.press("A")
        await operator.sees("Approved 50 requests.")
    (decision,) = batch.decisions
    assert decision.approve
    assert len({request.id for request in decision.requests}) == 50
