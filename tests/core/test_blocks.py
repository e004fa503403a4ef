import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Execution, format_stacks, report
from sandtower.core.readings import Stack, StackFrame
from sandtower.core.spec import SandboxSpec

CAUSES = {
    "error": "exit code 137",
    "timeout": "timeout 60s",
    "oom": "out of memory, limit 1g",
    "pids": "process limit of 128",
    "disk": "/workspace holds 512m",
    "interrupted": "operator interrupted",
}
LIBRARY = [StackFrame(file="lib.py", line=n, function="deep") for n in range(30)]
OWN = StackFrame(file="block.py", line=3, function="<module>", source="  fit()", in_block=True)
STACKS = (Stack(pid=7, thread="MainThread", frames=(*LIBRARY, OWN)),)


def told(outcome, output, limit=16_384, **fields):
    execution = Execution(outcome=outcome, exit_code=137, output=output, **fields)
    return report(execution, SandboxSpec(), 60, limit)


@pytest.mark.parametrize(("outcome", "cause"), CAUSES.items())
def test_the_cause_follows_the_output(outcome, cause):
    output, ending = told(outcome, "so far\n").split("\n")
    assert output == "so far"
    assert cause in ending
    assert told(outcome, "") == ending


def test_a_success_is_its_output():
    assert told("ok", "9592\n") == "9592\n"
    assert "printed nothing" in told("ok", " \n")


def test_stacks_keep_the_blocks_own_line_however_deep():
    text = format_stacks(STACKS)
    assert text.count("lib.py") == 8
    assert text.endswith("block.py, line 3, in <module>: fit()")
    assert told("timeout", "", stacks=STACKS).endswith(text)


@given(st.sampled_from(list(CAUSES)), st.text(min_size=1), st.integers(0, 2_000), st.booleans())
def test_a_report_fits_and_keeps_its_cause(outcome, text, times, with_stacks):
    result = told(outcome, text * times, 1024, stacks=STACKS * 5 if with_stacks else ())
    assert len(result.encode()) <= 1024
    assert CAUSES[outcome] in result
