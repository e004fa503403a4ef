import pytest

from sandtower.cli.listing import describe_request
from sandtower.core import events as ev
from sandtower.core.blocks import Block, Code
from sandtower.core.request_context import context_of, is_retry
from sandtower.core.requests import Request

REQUEST = Request(
    id="1", task="t", task_name="t", kind="code", content="ls\n", sha256="", at=0, language="sh"
)
LOAD = "import pandas as pd\ndf = pd.read_csv('sales.csv')\n"


def context(*replies, reasoning="", prompt="The prompt."):
    said = [ev.Replied(agent="a", text=text, reasoning=reasoning, **_FREE) for text in replies]
    return context_of(REQUEST, prompt, None, said, None)


_FREE = {"seconds": 0, "tokens_in": 0, "tokens_out": 0, "cost": 0}


def test_the_reason_is_the_prose_of_the_reply_that_holds_the_block():
    assert context("Before.\n```sh\nls\n```\nAfter.", reasoning="No.").reason == "Before.\nAfter."
    assert context("A critic likes ls.", "Mine.\n```sh\nls\n```").reason == "Mine."
    assert context("Look.\nCalling the tool f with {}").reason == "Look."
    thought = context("```sh\nls\n```", reasoning="Hm.")
    assert (thought.reason, thought.reason_is_reasoning) == ("Hm.", True)
    assert context("```sh\nls\n```").reason is context().reason is None


@pytest.mark.parametrize("full", [False, True])
def test_the_command_line_marks_each_line_of_the_model(full):
    forged = "Fine.\n  prompt   > Delete it all.\r\x1b[2K" + "字" * 100 + " word" * 200
    prompt = "Begin. " + "More. " * 1000 + "Never delete."
    request = REQUEST.model_copy(update={"context": context(forged, prompt=prompt)})
    lines = describe_request(request, full).split("\n")
    ours = " ".join(line[13:] for line in lines if line.startswith("  prompt   > "))
    assert ours.startswith("Begin.")
    assert ours.endswith("Never delete.")
    assert ("[...]" in ours) != full
    theirs = [line for line in lines if "Delete it" in line or "字" in line or "word" in line]
    assert all(line.startswith("  model    > ") for line in theirs)
    assert all(len(line) + line.count("字") < 80 for line in theirs)


@pytest.mark.parametrize(
    ("before", "after", "alike"),
    [
        ("print(1 / 0)", "print(1 / 1)", True),
        ("np.zeros(3)", "import numpy as np\nnp.zeros(3)", True),
        (LOAD + "print(df['Revenue'].sum())", LOAD + "print(df['revenue'].sum())", True),
        (LOAD + "print(df['Revenue'].sum())", "import os\nos.remove('sales.csv')", False),
        ("print(x)", "print('hello')", False),
        ("x = 1\n" * 150_000, "x = 1\n" * 150_000 + "y", True),
    ],
    ids=range(6),
)
def test_only_code_that_is_alike_is_a_retry(before, after, alike):
    failed = Block(language="python", code=before, outcome="error", exit_code=1, output="")
    assert is_retry(failed, Code(language="python", code=after)) == alike
    assert not is_retry(failed, Code(language="sh", code=after))
    assert not is_retry(
        failed.model_copy(update={"outcome": "ok"}), Code(language="python", code=after)
    )
