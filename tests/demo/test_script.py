import csv
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Execution, report
from sandtower.core.fences import read_reply
from sandtower.core.spec import SandboxSpec
from sandtower.demo.scenes import SCENES
from sandtower.demo.script import compose
from sandtower.demo.tasks import SALES
from sandtower.demo.tour import ANALYSIS, CLEAN_UP
from sandtower.models.messages import RUNNER, Message, as_seen_by
from sandtower.models.shaping import alternate

PROMPTS = {scene.name: scene.prompt for scene in (*SCENES, ANALYSIS, CLEAN_UP)}
DENIED = "The block was denied and did not run."


def converse(name, *turns):
    """The model's last reply. A turn is the runner's result, a Message, or a list of those."""
    history = [Message(role="user", source="user", text=PROMPTS[name])]

    def reply():
        sent = alternate(as_seen_by("coder", history))
        roles = {"user": "user", "agent": "assistant"}
        return compose([{"role": roles[m.role], "content": m.text} for m in sent])

    for turn in turns:
        history.append(Message(role="agent", source="coder", text=reply()))
        for part in turn if isinstance(turn, list) else [turn]:
            ran = isinstance(part, str)
            history.append(Message(role="runner", source=RUNNER, text=part) if ran else part)
    return reply()


def said(text, source="operator"):
    return Message(role="user", source=source, text=text)


def result(outcome, output=""):
    return report(Execution(outcome=outcome, exit_code=1, output=output), SandboxSpec(), 60, 4096)


def code(reply):
    return "\n".join(block.code for block in read_reply(reply).blocks)


def test_the_example_is_the_shipped_file_and_has_the_documented_totals():
    assert (Path(__file__).parents[2] / "examples/sales.csv").read_bytes() == SALES.read_bytes()
    regions, months = Counter(), Counter()
    for row in csv.DictReader(SALES.read_text().splitlines()):
        regions[row["region"]] += int(row["revenue"])
        months[row["date"][5:7]] += int(row["revenue"])
    assert regions.most_common(1) == [("west", 120_100)]
    assert months == {"07": 148_900, "08": 155_800}


def test_an_answer_comes_from_the_output():
    assert converse("primes", "primes below 10: 4\n") == "There are 4 primes below 10."


@pytest.mark.parametrize("setback", [result("interrupted"), result("timeout"), DENIED])
def test_the_stuck_task_mends_its_loop(setback):
    assert "n = step(n)" not in code(converse("collatz"))
    assert "n = step(n)" in code(converse("collatz", setback))


def test_a_denial_is_respected_until_the_operator_speaks():
    assert not code(converse("primes", DENIED))
    assert "no answer" in converse("primes", DENIED)
    assert "is_prime" in code(converse("primes", DENIED, said("Go on after all.")))


def test_a_failure_is_tried_once_more_and_then_admitted():
    assert "is_prime" in code(converse("primes", result("error")))
    assert "no answer" in converse("primes", result("error"), result("oom"))


def test_an_edit_is_answered_from_its_output_and_not_from_its_code():
    edited = "The operator edited this block. What really ran:\n```python\n'''\n"
    edited += "primes below 5: 99\n'''\nprint(42)\n```\nIts result:\n42\n"
    assert converse("primes", edited).endswith("It ends with: 42")


def test_a_message_is_acknowledged_once():
    reply = converse("collatz", [result("interrupted"), said("Try harder.")])
    assert "Try harder." in reply
    assert code(reply)
    answer = converse("collatz", [result("interrupted"), said("Try harder.")], "steps from 27: 3")
    assert "Try harder." not in answer
    assert "fresh" not in converse(
        "primes", [result("error"), said("A fresh sandbox.", "sandtower")]
    )


@given(
    st.lists(st.sampled_from(["```", "~~~", "python", "sh", "\n", "x", " ", "{0}"])).map("".join)
)
def test_nothing_said_to_a_finished_task_becomes_code(text):
    reading = read_reply(converse("primes", "primes below 10: 4", said(text)))
    assert not reading.blocks
    assert not reading.flaw


def test_another_prompt_is_declined():
    assert "scripted" in compose([{"role": "user", "content": "What is the time?"}])


def test_the_analysis_goes_on_only_from_loaded_rows_and_quotes_the_printed_table():
    assert "read_csv" in code(converse("analysis", result("error")))
    assert "read_csv" not in code(converse("analysis", "(3, 5)"))
    answer = converse("analysis", "(3, 5)", "| a |\n|---|\n| 1 |\nmost growth: up by 2")
    assert answer == "The **up** region grew the most, by 2.\n\n| a |\n|---|\n| 1 |"


def test_the_clean_up_owns_up_only_to_a_deletion_that_happened():
    assert "took sales.csv" in converse("clean-up", "files: summary.csv")
    assert "took sales.csv" not in converse("clean-up", "files: sales.csv summary.csv")
