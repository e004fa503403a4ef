"""Hostile text stays text in every format."""

import csv
import io
import json
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.readings import Check, FileInfo, Receipt, Sample
from sandtower.core.requests import AuditEntry, Request
from sandtower.core.setbacks import Setback
from sandtower.core.spec import GradingSpec, ModelSpec, TaskSpec
from sandtower.core.state import begin
from sandtower.core.text import has_hidden
from sandtower.reports.render import render
from sandtower.reports.report import Chart, Report, TaskReport, report_steps
from sandtower.reports.spreadsheet import audit_csv

ATTACKS = [
    *("<script>alert(1)</script>", '"><img src=x onerror=1>', "</pre></style>", "&#x202e;", "<!--"),
    *("![a](http://example.com/a)", "www.example.com", "# a", "*a*", "_a_", "|", "\\", "`", "~~~"),
    *("\n```\n", "\n```python\n", "\n", "\r", "\t", " ", "\x1b[2J", "\u202e", "\x00", "a"),
    *("=1+1", "+1", "-1", "@SUM(A1)", "\uff1d1", ",", ";", '"'),
]
HOSTILE = st.lists(st.sampled_from(ATTACKS), min_size=1, max_size=6).map("".join).filter(str.strip)


def audit_entry(text):
    fields = ("task", "task_name", "content", "by", "original", "reason")
    return AuditEntry(
        kind="code", sha256="ab", decision="approved", at=0, **dict.fromkeys(fields, text)
    )


def report_of(text, **fields):
    """A report with `text` wherever outside text can be."""
    grading = GradingSpec(expected=text, expected_regex=text, check=text)
    spec = TaskSpec(prompt=text, notes=text, grading=grading, model=ModelSpec(name=text))
    submitted = ev.Submitted(task="t1", batch="b", name=text, spec=spec, inputs="")
    graded = ev.Graded(grade="failed", reason=text, by=text)
    setback = Setback(cause="network", evidence=text, host=text, stays_refused=True)
    check = Check(setting=text, expected=text, found=text, ok=False)
    receipt = Receipt(image=text, digest=text, runtime=text, checks=(check,))
    ending = {"answer": text, "error": text, "alarms": (text,), "receipt": receipt}
    ending |= {"graded": graded, "setbacks": (setback,)}
    block = Block(language="sh", code=text, outcome="ok", exit_code=0, output=text)
    request = Request(
        id="1", task="t1", task_name=text, kind="code", content=text, sha256="", at=0, language="sh"
    )
    events = [
        ev.Requested(request=request, asked=True),
        ev.Replied(agent=text, text=text, seconds=1, tokens_in=None, tokens_out=None, cost=None),
        ev.Decided(request="1", decision="approved", by=text, reason=text, edited=f"x{text}"),
        ev.BlockFinished(request="1", block=block),
        ev.ToolFinished(request="2", ok=False, output=text, seconds=0),
        ev.HostBlocked(host=text, port=1, reason=text),
        ev.Intervened(action="say", text=text, by=text),
        ev.Checked(request="3", block=block, seconds=0),
        graded,
    ]
    one = TaskReport(
        task=begin(submitted).model_copy(update=ending | fields),
        blocks=[block],
        steps=report_steps(events),
        audit=[audit_entry(text)],
        samples=[Sample(at=0)],
        files=[FileInfo(path=text, size=1)],
        charts=[Chart(text, "image/svg+xml", b"<svg><script>1</script></svg>")],
        gaps=[text],
    )
    other = TaskReport(one.task.model_copy(update={"id": "t2", "state": "failed", "graded": None}))
    return Report([one, other], made=0)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.shapes, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.shapes |= {tag, *((tag, name) for name, _ in attrs)}
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def markdown_shape(report):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render(report, "md"))
    inline = {child.type for token in tokens for child in token.children or ()}
    return [token.type for token in tokens], inline - {"text", "code_inline"}


def assert_inert(table):
    header, *rows = csv.reader(io.StringIO(table))
    assert {len(row) for row in rows} == {len(header)}
    for name, cell in zip(header, rows[0], strict=True):
        is_number = name == "expected" and cell in ("-1", "+1")
        assert is_number or not cell.lstrip().startswith(tuple("=+-@\uff1d"))


@settings(max_examples=50)
@given(HOSTILE)
def test_hostile_text_changes_no_structure(text):
    report, harmless = report_of(text), report_of("harmless")
    page = Page(render(report, "html"))
    assert page.shapes <= Page(render(harmless, "html")).shapes | {"em", "strong", "h4"}
    addresses = {address.split(";")[0] for address in page.addresses}
    assert addresses == {"#task-t1", "#task-t2", "data:image/svg+xml"}
    assert markdown_shape(report) == markdown_shape(harmless)
    assert_inert(render(report, "csv"))
    assert_inert(audit_csv([audit_entry(text)]))
    assert json.loads(render(report, "json"))[0]["blocks"][0]["code"] == text
    assert not any(has_hidden(render(report, kind)) for kind in ("html", "md", "json", "csv"))


def test_text_is_shown_as_it_was_written():
    text = "<b>1 & 2</b> *a*\u202e"
    assert "<b>1 & 2</b> *a*<U+202E>" in Page(render(report_of(text), "html")).text
    [row] = csv.DictReader(io.StringIO(audit_csv([audit_entry('=a,"b"\nc')])))
    assert (row["content"], row["at"]) == ('\'=a,"b"\nc', "1970-01-01T00:00:00Z")


def test_markdown_is_rendered_in_answers_and_replies_alone():
    report = report_of("**bold**")
    # Two tasks have the answer, and one has the reply.
    assert render(report, "html").count("<strong>bold</strong>") == 3
    assert "### Answer\n\n```text\n**bold**\n```" in render(report, "md")


def test_an_unknown_cost_is_not_zero():
    report = report_of("a", cost_known=False, usage_known=False)
    assert "Tokens: unknown. Cost: unknown." in render(report, "md")
    row, _ = csv.DictReader(io.StringIO(render(report, "csv")))
    assert (row["tokens"], row["cost"]) == ("", "")


@pytest.mark.parametrize("text", ["$5", "cost $0.0001, then $2"])
def test_a_price_is_plain_text_in_markdown(text):
    assert f"## {text} (" in render(report_of(text), "md")


@pytest.mark.parametrize("text", ["$x$", "$1$2", "$1 a$", "$$1"])
def test_what_could_be_a_formula_is_not_plain_text_in_markdown(text):
    assert f"## `{text}` (" in render(report_of(text), "md")


def test_a_report_of_no_tasks():
    assert json.loads(render(Report([], 0), "json")) == []
    assert "0 tasks" in Page(render(Report([], 0), "html")).text
