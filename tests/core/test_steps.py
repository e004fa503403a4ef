"""Events become steps in one place, so every view tells a task in the same words."""

import pytest

from sandtower.cli.commands.logs import LogPrinter
from sandtower.cli.progress import Progress
from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.diffs import diff_lines, edit_as_patch
from sandtower.core.fences import read_reply
from sandtower.core.passages import Passage, split_reply, split_text
from sandtower.core.requests import Request
from sandtower.core.state import begin
from sandtower.core.steps import Narrator
from sandtower.reports.render import render
from sandtower.reports.report import Report, TaskReport, report_steps
from sandtower.ui.draw.line import plain
from sandtower.ui.draw.transcript import TranscriptLayout
from sandtower.ui.draw.viewport import Viewport
from tests.support.events import ended, journalled, replied, submitted


def steps_of(*events):
    narrator = Narrator()
    return [step for event in journalled(events) for step in narrator.tell(event)]


def saying(text):
    return replied().model_copy(update={"text": text})


def requested(code):
    fields = {"id": "r1", "task": "t", "task_name": "name", "sha256": "", "at": 0}
    request = Request(kind="code", language="python", content=code, **fields)
    return ev.Requested(request=request, asked=True)


async def every_view(event, capsys):
    """What the console, `logs`, the progress of `run` and two reports make of an event."""
    first, event = journalled([submitted(), event])
    story = TranscriptLayout()
    story.add(event)
    await LogPrinter(None, "t", as_json=False, full=False).show(event)
    await Progress(None, [begin(first)]).on_event(event)
    printed = capsys.readouterr()
    report = Report([TaskReport(begin(first), [], report_steps([event]), [], [], [], [], [])], 0)
    return {
        "console": "\n".join(map(plain, Viewport(story.sections).view(200, 50))),
        "logs": printed.out,
        "progress": printed.err,
        "markdown": render(report, "md"),
        "html": render(report, "html"),
    }


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (
            ev.Retrying(attempt=1, attempts=6, wait=2, cause="The endpoint failed."),
            "The endpoint failed (attempt 1 of 6; next try in 2s).",
        ),
        (
            ev.Retrying(attempt=7, attempts=8, patient=True, wait=2, cause="Too many calls"),
            "Too many calls (attempt 7; next try in 2s).",
        ),
        (ev.HostBlocked(host="a.test", port=443, reason="no"), "blocked a.test:443: no"),
        (ev.Granted(grant="batch", by="me"), "me approved the rest of this batch"),
        (ev.Decided(request="r1", decision="denied", by="me"), "denied by me"),
    ],
    ids=["retry", "patient retry", "blocked host", "grant", "denial"],
)
async def test_an_event_reads_the_same_everywhere(event, words, capsys):
    views = await every_view(event, capsys)
    assert [name for name, text in views.items() if words not in text] == []


def test_code_is_repeated_only_if_the_reply_shows_that_very_block():
    reply = saying("First `print(2)`.\n```python\nprint(1)\nprint(3)\n```")
    codes = ["print(1)\nprint(3)\n", "print(1)\n", "print(2)\n"]
    assert [steps_of(reply, requested(code))[-1].repeated for code in codes] == [True, False, False]


def test_an_edit_is_told_as_a_patch():
    edit = ev.Decided(request="r1", decision="approved", by="me", edited="b\n")
    step = steps_of(requested("a\n"), edit)[-1]
    assert step.line == "request r1: edited and approved by me"
    assert step.text == "--- as written\n+++ as run\n@@ -1 +1 @@\n-a\n+b"
    assert edit_as_patch("a\n", "a") == ""


def test_texts_too_long_to_compare_are_replaced_whole():
    assert diff_lines("a\nb", "a\nc", context=1, most_lines=3)[1:] == ["-a", "-b", "+a", "+c"]


def test_a_denial_is_told_once_and_only_a_state_after_the_end_is_a_resume():
    denied = Block(language="sh", code="ls", outcome="denied", exit_code=None, output="")
    steps = steps_of(
        ev.StateChanged(state="thinking"),
        ev.BlockFinished(request="r1", block=denied),
        ended("killed"),
        ev.StateChanged(state="queued"),
        ev.StateChanged(state="starting"),
    )
    assert [step.kind for step in steps] == ["ending", "resumed"]


@pytest.mark.parametrize(
    "reply",
    [
        "Run this:\r\n```py\r\na\r\n```\r\nThen stop.",
        "1. First\n   ```sh\n   ls\n   ```\n2. Done",
        "Indented:\n\n    ```python\n    a\n    ```",
        '```python\ntext = """\n```\n"""\n```',
        "<think>\n```sh\nrm x\n```\n</think>\n```sh\nls\n```",
    ],
)
def test_a_reply_shows_as_code_the_blocks_that_run(reply):
    shown = [(part.language, part.text) for part in split_reply(reply) if part.language]
    assert shown == [(block.language, block.code) for block in read_reply(reply).blocks] != []


def test_a_fence_that_is_still_open_is_code():
    assert split_text("So:\n```sh\nls") == [Passage("So:"), Passage("ls", "sh")]
