"""The new-task form, and the choices of the other forms."""

from typing import get_args

import pytest

from sandtower.core import events as ev
from sandtower.core.readings import Peaks
from sandtower.protocol import commands as cmd
from sandtower.settings.table import SETTINGS
from sandtower.ui.dialogs.choice import ChoiceField
from sandtower.ui.flows.fields import setting_field
from tests.ui.test_recorded import Scripted

CONFIG = """\
approve = "deny"
max_turns = 7
kernel = true

[profiles."[b]ig"]
max_turns = 90
reasoning_effort = "none"
network = "ask"
"""


@pytest.fixture
def day(home):
    home.config.parent.mkdir(parents=True, exist_ok=True)
    home.config.write_text(CONFIG)
    day = Scripted()
    day.replies = {cmd.Submit: [cmd.Outcome(tasks=[])]}
    return day


async def go_to(operator, key):
    """By Tab, as a person would."""
    field = operator.app.screen._fields[key]
    for _ in range(30):
        if operator.app.focused is field:
            return
        await operator.press("tab")
    raise AssertionError(f"Tab does not reach {key}.")


async def fill(operator, **values):
    for key, text in values.items():
        await go_to(operator, key)
        await operator.type(text)


async def started(operator, day):
    (spec,) = (await operator.until(lambda: day.last(cmd.Submit), "a submission")).specs
    return spec


async def test_a_prompt_typed_ahead_starts_with_the_users_own_defaults(play, day):
    async with play(day) as operator:
        operator.hit("N", *"Count.", "ctrl+s")
        spec = await started(operator, day)
    assert spec.prompt == "Count."
    assert (spec.approval.mode, spec.budget.max_turns, spec.sandbox.kernel) == ("deny", 7, True)


async def test_every_field_is_reached_and_seen_on_the_smallest_screen(play, day, tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).touch()
    async with play(day, (80, 24)) as operator:
        operator.hit("N", *"Count.")
        await operator.sees("Count.")
        await fill(operator, approve="au", reasoning_effort="hi", kernel="no", image="mine:1")
        await fill(operator, max_turns="3", token_budget="9k", cost_budget="0.5")
        await fill(operator, time_limit="2m", block_timeout="9s", expected="42", check="true")
        await fill(operator, check_input=f"{tmp_path}/a.py, {tmp_path}/b.py")
        await operator.sees("check input", "b.py", "^s start")
        await operator.press("enter")
        spec = await started(operator, day)
    budget, grading = spec.budget, spec.grading
    assert (spec.approval.mode, spec.model.reasoning_effort) == ("auto", "high")
    assert (spec.sandbox.kernel, spec.sandbox.image) == (False, "mine:1")
    assert (budget.max_turns, budget.token_budget, budget.cost_budget) == (3, 9000, 0.5)
    assert (budget.time_limit, budget.block_timeout) == (120, 9)
    assert (grading.expected, grading.check, len(grading.check_inputs)) == ("42", "true", 2)


async def test_a_profile_changes_the_defaults_shown_and_keeps_what_was_chosen(play, day):
    async with play(day) as operator:
        operator.hit("N", *"Count.")
        await operator.sees("deny · ", "7 · Turns", "yes · Python blocks", "none · What code")
        await operator.click("deny · ")
        await operator.click("auto")
        await operator.misses("deny · ")
        await operator.click("A profile from")
        await operator.click("[b]ig")
        await operator.sees("90 · Turns", "ask · What code", "none · How long", "[b]ig", "auto")
        await operator.press("ctrl+s")
        spec = await started(operator, day)
    assert (spec.approval.mode, spec.budget.max_turns, spec.network.mode) == ("auto", 90, "ask")


async def test_a_list_of_choices_opens_and_closes_without_ending_the_form(play, day):
    async with play(day) as operator:
        operator.hit("N", *"Count.")
        await operator.sees("Count.")
        await go_to(operator, "network")
        await operator.press("space")
        await operator.sees("allowlist")
        await operator.press("escape")
        await operator.misses("allowlist")
        await operator.press("right", "right")
        await operator.sees("allowlist", "Count.")
        await operator.press("backspace")
        await operator.sees("none · What code")
        operator.hit("space", "down", "down", "down", "enter", "enter")
        assert (await started(operator, day)).network.mode == "ask"


async def test_an_error_names_its_field_goes_there_and_loses_nothing(play, day):
    async with play(day, (80, 24)) as operator:
        operator.hit("N", *"Count.")
        await operator.sees("Count.")
        await fill(operator, block_timeout="soon", name="mine")
        await operator.press("enter")
        await operator.sees("block timeout: ", "block timeout     soon")
        operator.hit("ctrl+u", *"5s", "enter")
        spec = await started(operator, day)
    assert (spec.prompt, spec.name, spec.budget.block_timeout) == ("Count.", "mine", 5)


async def test_a_broken_config_shows_in_the_form(play, day, home):
    async with play(day) as operator:
        home.config.write_text("max_turns = 'many'\n")
        await operator.press("N")
        await operator.sees("What should the team do?", "'many' is not a whole number")


async def test_each_setting_with_fixed_values_gets_choices(play, day):
    async with play(day):
        for key, row in SETTINGS.items():
            fixed = bool(row.flag and (row.flag.switch or get_args(row.flag.choices)))
            assert isinstance(setting_field(key), ChoiceField) == fixed, key


async def test_the_limits_of_a_task_that_is_done_are_changed_without_resuming_it(play, day):
    day.add("feed", 1, ev.Ended(state="done", answer="Which feed?", worked=1, peaks=Peaks()))
    day.replies = {cmd.Adjust: [day.tasks()["feed"]]}
    async with play(day) as operator:
        await operator.sees("Which feed?")
        await operator.press("+")
        await fill(operator, max_turns="40", network="ask")
        await operator.press("enter")
        await operator.sees("Changed the limits")
    adjust = day.last(cmd.Adjust).adjust
    assert (adjust.max_turns, adjust.network) == (40, "ask")


async def test_typing_replaces_the_suggested_name_of_an_export(play, day):
    async with play(day) as operator:
        await operator.sees("download()")
        await operator.press("E")
        await operator.sees("sandtower-feed.html")
        await operator.type("mine.md")
        await operator.sees(" mine.md")
        assert "sandtower-feed.html" not in operator.screen
