"""Grades and causes in the lists, and the keys that act on ended tasks."""

import pytest

from sandtower.core import events as ev
from sandtower.core.readings import Peaks
from sandtower.core.setbacks import Setback
from sandtower.core.spec import GradingSpec
from sandtower.protocol import commands as cmd
from sandtower.ui.keymap import Keymap
from tests.support.endpoint import shell
from tests.support.operator import console
from tests.support.recording import Recording, a_graded_batch


def row_of(operator, name):
    """The words of a task's row in the table that fills the screen."""
    line = next(line for line in operator.screen.split("\n")[2:] if f" {name} " in line)
    return " ".join(line.strip("│┃▌ ").split())


async def finished(tower, name, *steps, **fields):
    task = await tower.start(*steps, name=name, **fields)
    await tower.ended(task)
    return task


async def test_each_outcome_has_a_sign_and_a_word_and_can_be_found(play):
    async with play(a_graded_batch(), (80, 24)) as operator:
        await operator.sees("✓ 2 passed", "✗ 2 failed", "⊘ 1 error", "1 QUESTION", "5 TO TRIAGE")
        await operator.press("4")
        await operator.sees("Fleet")
        for name, shown in {
            "north": "✓ north passed",
            "south": "✗ south failed: wrong",
            "fix-bug": "⊘ fix-bug error: check",
            "year": "? year question",
            "fit-1": "? fit-1 done: memory",
        }.items():
            assert row_of(operator, name).startswith(shown)
        table = operator.app.screen.table
        for word, names in {
            "passed": {"north", "east"},
            "wrong": {"south", "west"},
            "error": {"fix-bug"},
            "memory": {"fit-1", "fit-2"},
        }.items():
            await operator.type(f"/{word}")
            await operator.press("enter")
            assert {task.name for task in table.listed} == names
            await operator.press("escape")


async def test_the_attention_key_visits_ended_tasks_and_a_wrong_answer_is_not_green(play):
    async with play(a_graded_batch()) as operator:
        await operator.sees("5 TO TRIAGE")
        visited = []
        for _ in range(7):
            await operator.press("!")
            visited.append(operator.main.selected_task.name)
        assert visited == ["year", "fit-2", "fit-1", "fix-bug", "west", "south", "year"]
        await operator.sees("? question", "m answers it")
        await operator.press(*"!!!!!")
        await operator.sees("✗ graded failed", "expected  120100", "answer    It sold 1,201,000.")
        assert "✓ done" not in operator.screen


async def test_names_that_differ_at_their_end_stay_apart(play):
    day = Recording()
    for attempt in (1, 2):
        name = f"fix-the-bug-in-the-parser-{'x' * 70}-gpt-5.4-mini-{attempt}"
        day.submit(name, 9, "Fix it.")
    async with play(day, (100, 30)) as operator:
        await operator.sees("ini-1 ", "ini-2 ")
        await operator.press("4", "g", "v")
        await operator.sees("mini-1 ─", "mini-2 ─")
        await operator.press("x")
        await operator.sees("mini-1?")


async def test_a_remedy_that_opens_an_ended_tasks_network_is_confirmed(play):
    day = Recording()
    day.submit("feed", 60, "Read the feed.")
    setback = Setback(cause="network", evidence="It was refused.", host="files.example.com")
    ending = ev.Ended(state="done", answer="No.", worked=1, peaks=Peaks())
    day.add("feed", 30, ev.Troubled(setback=setback), ending)
    async with play(day) as operator:
        await operator.sees("done: network")
        await operator.press("w")
        await operator.sees("Causes   network", "f allow files.example.com")
        await operator.press("f")
        await operator.sees("Open the network?")
        await operator.press("n")
        await operator.sees("f allow files.example.com")
        assert day.fixes == []
        await operator.press("f")
        await operator.confirm("Open the network?")
        await operator.sees("feed: allow files.example.com.")
    assert [command.fix.adjust.allow_host for command in day.fixes] == ["files.example.com"]


async def test_grading_dismissing_and_pruning_by_key(memory_tower):
    tower = memory_tower
    first, second = await finished(tower, "first", "One."), await finished(tower, "second", "Two.")
    async with console(tower.home) as operator:
        await operator.sees("P passed  W wrong")
        for key, shown, grade in (
            ("P", "Graded second as passed.", "passed"),
            ("W", "Graded second as failed.", "failed"),
            ("U", "Took away the grade of second.", None),
        ):
            await operator.press(key)
            await operator.sees(shown)
            assert (await tower.task(second)).grade == grade

        await operator.press("-")
        await operator.sees("1 ended · 1 dismissed")
        assert [task.id for task in operator.main.tasks.listed] == [first]
        await operator.type("4/dismissed")
        await operator.press("enter", "enter")
        await operator.sees("- brings it back", "Two.")
        await operator.press("-")
        await operator.sees("Brought back second.", "2 ended")

        await operator.press("4", "ctrl+a", "W")
        await operator.confirm("Grade 2 tasks as failed?")
        await operator.sees("✗ 2 failed", "2 TO TRIAGE")
        await operator.press("escape", "g", "delete", "y")  # The y is typed ahead.
        await operator.confirm("Prune second?")
        await operator.sees("Pruned second.")
    assert [task.id for task in await tower.call(cmd.ListTasks())] == [first]


async def test_a_later_check_leaves_the_keys_free(memory_tower, gates, tmp_path):
    tower = memory_tower
    task = await finished(tower, "sum", shell("echo 4 > out"), "It is 4.")
    (tmp_path / "wanted").write_text("the check's own file\n")
    async with console(tower.home) as operator:
        await operator.press("=", "enter")
        await operator.sees("Fill in a command to run")
        operator.hit(*"cat wanted", "tab", *str(tmp_path / "missing"), "enter")
        await operator.until(lambda: "missing" in operator.app.screen.problem, "the refusal")
        with gates.hold("start") as held:
            operator.hit("ctrl+u", *str(tmp_path / "wanted"), "tab", "4", "enter")
            await held.reached()
            await operator.sees("Checking sum…")
            await operator.press("4")
            await operator.sees("Fleet")
        await operator.sees("Checked sum: 1 passed.")
        await operator.press("enter")
        await operator.sees("✓ check: exit 0", "▏ the check's own file", "expected  4")
    assert (await tower.task(task)).spec.grading.check == "cat wanted"


async def test_a_live_task_is_not_graded(memory_tower):
    await memory_tower.start(memory_tower.endpoint.hang, name="slow")
    async with console(memory_tower.home) as operator:
        await operator.sees("slow")
        await operator.press("P")
        await operator.sees("Nothing to grade yet: wait for the end of slow.")


async def test_a_read_only_console_changes_no_result(memory_tower):
    tower = memory_tower
    task = await finished(
        tower, "sum", shell("echo 4 > out"), "5", grading=GradingSpec(expected="4")
    )
    before = await tower.task(task)
    async with console(tower.home, read_only=True) as operator:
        for keys in ("P", "W", "U", "=", "-", "delete", "d a", "7 f"):
            operator.app.state.tell("")
            await operator.misses("This console is read-only.")
            await operator.press(*keys.split())
            await operator.sees("This console is read-only.")
        await operator.sees("1 got it wrong")
    assert await tower.task(task) == before


@pytest.mark.parametrize(("action", "key"), [("fleet", "7"), ("kill", "P"), ("approve", "a, -")])
def test_a_remapping_may_use_the_key_of_a_later_action(action, key):
    problems = Keymap({action: key, "approve_always": "Y"}).problems
    assert problems == []


async def test_the_operators_key_wins_and_the_other_action_stays_in_the_palette(play, home):
    home.config.write_text('[keys]\nfleet = "7"\napprove = "P"\n')
    async with play(a_graded_batch()) as operator:
        await operator.sees("7 fleet  ^p batch")
        await operator.press("P", "7")  # The recording would refuse a grade.
        await operator.sees("7 Fleet")
        operator.hit(":", *"batch", "enter")
        await operator.sees("Batch b7c1")
        assert operator.app.state.config_problems == []
