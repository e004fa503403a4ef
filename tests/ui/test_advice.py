"""The console names keys where the command line names commands."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sandtower
from sandtower.core import advice, ways_on
from sandtower.core import events as ev
from sandtower.core.advice import ActKind, act, advise
from sandtower.core.budgets import overspent
from sandtower.core.diagnosis import diagnose
from sandtower.core.errors import SandtowerError
from sandtower.core.pacing import PaceReading
from sandtower.core.readings import Holdup, Peaks
from sandtower.core.setbacks import Cause, Setback
from sandtower.core.spec import Budget, SandboxSpec
from sandtower.core.state import END_STATES
from sandtower.core.verdicts import Observation, Obstacle, Verdict
from sandtower.protocol import commands as cmd
from sandtower.supervisor.errors import shutting_down
from sandtower.ui.dialogs.why import explain
from sandtower.ui.keymap import Keymap
from sandtower.ui.state.advice import Adviser
from tests.core.test_diagnosis import CASES, NOW, seen, task
from tests.ui.test_recorded import Scripted

SOURCE = Path(sandtower.__file__).parent
WITHOUT_A_KEY = ("doctor", "config", "demo", "shutdown", "probe", "image", "reap")
COMMAND = re.compile(rf"\bsandtower (?!{'|'.join(WITHOUT_A_KEY)})[a-z{{]")
ADVISER = Adviser(Keymap())


def error_codes():
    """Every word in the source that could be a code, so that no new ending is missed."""
    files = [*SOURCE.glob("core/causes/*.py"), SOURCE / "models/faults.py"]
    return {code for file in files for code in re.findall(r'"([a-z_]+)"', file.read_text())}


def observations():
    yield from (case[0] for case in CASES.values())
    yield from (seen("queued", obstacle=obstacle) for obstacle in get_args(Obstacle))
    failing = PaceReading(model="m", endpoint="e", trouble="HTTP 500")
    yield from (seen(state, paced=True, pace=failing) for state in ("queued", "thinking"))
    for kind in get_args(Holdup.model_fields["kind"].annotation):
        holdup = Holdup(kind=kind, reason="It says so.", since=NOW)
        for sandbox in (SandboxSpec(), SandboxSpec(gpus="1", image="example.com/own:1")):
            yield from (
                seen(s, spec={"sandbox": sandbox}, holdup=holdup) for s in ("starting", "queued")
            )
    ended = [
        task(state, error_code=code, kept=kept)
        for state in END_STATES
        for code in (None, *error_codes())
        for kept in (False, True)
    ]
    ended += [task("done", graded=ev.Graded(grade=grade)) for grade in get_args(ev.Grade)]
    for cause in get_args(Cause):
        setback = Setback(cause=cause, evidence="It did.", limit=2**30)
        if cause not in ("files", "model", "budget"):  # These are endings.
            ended += [task("done", setbacks=(setback,), turns=turns) for turns in (1, 999)]
    yield from (Observation(task=one, now=NOW) for one in ended)


def shown(diagnosis, subject):
    rows = explain(diagnosis, subject, ADVISER)[0]
    return "\n".join("".join(span.text for span in row.body) for row in rows)


def test_no_verdict_cause_or_ending_shows_a_command_that_has_a_key():
    verdicts, causes = set(), set()
    for observation in observations():
        diagnosis = diagnose(observation)
        assert diagnosis.remedy == str(diagnosis.advice)
        assert not COMMAND.search(text := shown(diagnosis, observation.task)), text
        verdicts.add(diagnosis.verdict)
        causes.update(diagnosis.causes)
    assert (verdicts, causes) == (set(get_args(Verdict)), set(get_args(Cause)))


# Sentences that spell a command themselves, with the code of their error.
SPELLED = {
    "client/connection.py": "disconnected",
    "sandbox/opening.py": "sandbox",
    "supervisor/handlers/decisions.py": "usage",
}
# These reach only the command line, or name what no key does.
EXCUSED = {
    "core/advice.py": "sandtower {",
    "core/ways_on.py": "sandtower ",
    "protocol/wire.py": "sandtower shutdown --drain",
    "settings/home.py": "the disk is full",  # no supervisor can start, so no key can prune
    "supervisor/journal/decoding.py": "sandtower files",
    "ui/panes/batch.py": "sandtower batches ID",
    "workspace/changes/branching.py": "sandtower apply",  # a line of git's log
}


def sentences(file):
    tree = ast.parse(file.read_text())
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            parts = (part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
            yield "".join(parts)
        elif isinstance(node, ast.Constant) and id(node) not in docstrings:
            yield str(node.value)


def test_no_other_sentence_in_the_source_spells_a_command_that_has_a_key():
    for file in SOURCE.rglob("*.py"):
        name = file.relative_to(SOURCE).as_posix()
        if name.startswith(("cli/", "checks/", "reports/")) or "sandtower " not in file.read_text():
            continue
        for text in filter(COMMAND.search, sentences(file)):
            if name in SPELLED:
                assert not COMMAND.search(ADVISER.reword(text, SPELLED[name])), (name, text)
            else:
                assert name in EXCUSED, (name, text)
                assert EXCUSED[name] in text


def errors():
    budget = Budget(max_turns=5, time_limit=60)
    for state in ("done", "failed"):
        fresh = task(state, {"budget": budget}, batch_cost_budget=2)
        yield overspent(fresh, 5, 0, 0)
        yield overspent(fresh, 0, 60, 0)
        yield overspent(fresh, 0, 0, 2)
    yield shutting_down()
    # As the last release journalled them.
    for code, text in {
        "token_budget": "To go on: sandtower set t1 --token-budget MORE",
        "cost_budget": "To go on: sandtower resume t1 --cost-budget MORE",
        "crash": "The supervisor stopped unexpectedly. `sandtower resume --all` carries on.",
        "sandbox": "It was removed. To go on from its last turn: sandtower resume t1",
        "journal": "The journal was damaged. `sandtower resume t1` carries on.",
        "host_disk": "The disk is full. Free some space; `sandtower prune` helps.",
        "model_auth": "This task did not start; `sandtower resume --batch t1` tries again.",
        "files": "`sandtower shell t1` opens it, `resume` saves it, and `discard` removes it.",
    }.items():
        yield SandtowerError(text, code)


def test_no_error_of_a_task_shows_a_command_that_has_a_key():
    for error in errors():
        ended = task("failed", error=str(error), error_code=error.code)
        assert COMMAND.search(ended.error)
        assert not COMMAND.search(ADVISER.error_of(ended))
        assert not COMMAND.search(shown(diagnose(Observation(task=ended, now=NOW)), ended))


@pytest.mark.parametrize("kind", get_args(ActKind))
def test_each_act_has_a_key(kind):
    assert re.match(r"`\S+` \(", ADVISER.word(advise(act(kind, "do it"))))


def test_a_key_is_named_as_remapped_with_the_place_where_it_works():
    adviser = Adviser(Keymap({"resume": "ctrl+g", "batch": "f7", "why": "="}))
    assert adviser.word(advise(advice.resume_batch("b"))) == (
        "`^g` (resume, for the whole group on the batch page, `f7`)"
    )
    assert adviser.word(advise(act("check", "check t"))) == "`^p` (commands, then check)"


def test_a_read_only_console_keeps_the_commands_that_it_refuses():
    both = advise(advice.logs("t"), " and ", advice.kill("t"))
    assert Adviser(Keymap(read_only=True)).word(both) == (
        "`2` (the transcript) and `sandtower kill t`"
    )


PIECES = ["`", " ", "x", "sandtower resume t1", "`resume`", "`sandtower prune`", "`say`"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, "sandbox", "x"]))
def test_setting_acts_apart_loses_nothing_of_an_error(text, code):
    assert str(ways_on.advice_in(text, code, [task("failed")])) == text


async def test_the_pages_and_dialogs_name_the_operators_own_keys(play, home):
    home.config.parent.mkdir(parents=True, exist_ok=True)
    home.config.write_text('[keys]\nlimits = "f5"\nother_model = "f6"\n')
    day = Scripted()
    error = overspent(day.tasks()["feed"], 999, 0, 0)
    ending = {"state": "failed", "worked": 1, "peaks": Peaks()}
    day.add("feed", 1, ev.Ended(error=str(error), error_code=error.code, **ending))
    day.submit("other", 9, "Count.")
    day.add("other", 8, ev.Ended(error="No such model.", error_code="model_unknown", **ending))
    day.replies = {
        cmd.Resume: [cmd.Outcome(tasks=[], problems=[f"Refused. {error}"])],
        cmd.Why: [diagnose(Observation(task=day.tasks()["feed"], now=NOW))],
    }
    raising = "`f5` (limits: raise max turns)"

    async def sees(*texts):
        await operator.sees(*texts)
        assert not COMMAND.search(operator.screen)

    async with play(day, (200, 50)) as operator:
        await operator.click("feed")
        await sees("download()", raising)
        await operator.press("w")
        await sees("Give it more with `f5` (limits: max turns 40)", "once this is closed")
        await operator.press("escape", "r")
        await sees(f"Refused. The task used up its 20 turns. To go on: {raising}")
        await operator.press("4")
        await sees("No such model.", "To go on: `f5`")
        await operator.press("7")
        await operator.sees("1 used up a budget", "1 failed at the model")
        await operator.press("j", "f")
        await sees("Name a model that the endpoint has: `f6` (model).")
