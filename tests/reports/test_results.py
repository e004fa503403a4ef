"""Grades, causes and retries in a report."""

import csv
import io
import json

import pytest

from sandtower.core import events as ev
from sandtower.core.batches import latest_results, summarise_batch
from sandtower.core.setbacks import Setback
from sandtower.core.spec import GradingSpec, ModelSpec, TaskSpec, Trial
from sandtower.core.state import begin
from sandtower.reports.render import render
from sandtower.reports.report import Report, TaskReport
from tests.reports.test_formats import Page


def task(name, answer, grade=None, *, expected="42", model="small", **fields):
    spec = TaskSpec(
        prompt=f"Question {name}",
        model=ModelSpec(name=model),
        grading=GradingSpec(expected=expected),
        notes="From the survey",
        trial=Trial(question=1, attempt=2),
    )
    submitted = ev.Submitted(task=name, batch="b1", name=name, spec=spec, inputs="")
    graded = grade and ev.Graded(grade=grade, reason=f"the reason of {name}")
    ending = {"state": "done", "answer": answer, "graded": graded, "cost_counted": 0.25}
    return begin(submitted).model_copy(update=ending | fields)


MEMORY = Setback(cause="memory", evidence="A block met the limit of 1G.", limit=2**30)
BATCH = [
    task("right", "42", "passed"),
    task("wrong", "41", "failed"),
    task("mended", "40", "failed"),
    task("starved", None, state="failed", error_code="max_turns", setbacks=(MEMORY,)),
    task("again", "42", "passed", model="large", parent="mended", original="mended", batch="b2"),
]


def report_of(tasks, batch=None):
    return Report([TaskReport(one) for one in tasks], 0, batch)


@pytest.fixture
def report():
    return report_of(latest_results(BATCH), summarise_batch(BATCH, 0))


def rows_under(markdown, heading):
    section = markdown.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = [line for line in section.replace("`", "").splitlines() if line.startswith("|")]
    return [line[2:-2].split(" | ") for line in lines[2:]]


def test_the_summary_leads_with_what_went_wrong(report):
    markdown = render(report, "md")
    assert markdown.startswith("# Batch b1\n")
    assert "Done: 3 of 4. Passed: 2. Wrong: 1. " in markdown
    assert rows_under(markdown, "Did not pass") == [
        ["wrong", "failed", "Question wrong", "42", "41", "the reason of wrong"]
    ]
    assert sorted(rows_under(markdown, "By cause")) == [
        ["1 got it wrong", "wrong"],
        ["1 ran out of memory", "starved"],
    ]
    page = Page(render(report, "html"))
    places = [page.text.index(text) for text in ("Did not pass", "By cause", "By model")]
    assert places == sorted(places)
    assert page.addresses[0] == "#task-wrong"


def test_a_models_figures_count_the_tries_that_were_replaced(report):
    markdown = render(report, "md")
    small, large = rows_under(markdown, "By model")
    assert (small[:2], small[-2:]) == (["small", "1/4"], ["$1.00", "$1.00"])
    assert large[:2] == ["large", "1/1"]
    assert "of all 5 tasks of the batch and its retries" in markdown
    alone = render(report_of(latest_results(BATCH)), "md")
    assert rows_under(alone, "By model")[0][:2] == ["small", "1/3"]


def test_tasks_with_nothing_to_judge_get_only_the_plain_table():
    markdown = render(report_of([task(name, "1", expected=None) for name in "ab"]), "md")
    opening = markdown.partition("\n## ")[0]
    assert "| Task | State | Answer | Time | Tokens | Cost |" in opening


def test_a_large_group_is_counted_rather_than_named():
    markdown = render(report_of([task(f"t{n}", "1", "failed") for n in range(23)]), "md")
    [(headline, names)] = rows_under(markdown, "By cause")
    assert headline == "23 got it wrong"
    assert names.endswith("t18, t19 and 3 more")


@pytest.mark.parametrize("form", ["html", "md"])
def test_a_task_is_shown_with_how_it_was_judged(form):
    retry = BATCH[-1].model_copy(update={"setbacks": (MEMORY,)})
    text = render(report_of([retry]), form)
    text = Page(text).text if form == "html" else text
    words = "".join(text.replace("```text", "").replace("`", "").replace(":", "").split())
    for shown in (
        "Expected 42",
        "passed the reason of again",
        "memory A block met the limit of 1G.",
        "Notes From the survey",
        "attempt 2",
        "replaces mended",
    ):
        assert shown.replace(" ", "") in words.replace("#", "")


def test_a_fork_replaces_nothing():
    report = report_of([task("fork", "1", parent="right")])
    assert "- started from: right" in render(report, "md")
    assert json.loads(render(report, "json"))[0]["replaces"] is None


def test_csv_and_json_hold_the_same_results(report):
    table = render(report, "csv")
    assert table.startswith(
        "id,batch,name,prompt,state,answer,error,model,turns,seconds,tokens,cost,"
        "expected,expected_regex,check,grade,grade_reason,causes,notes,attempt,replaces\n"
    )
    names = ("id", "expected", "grade", "grade_reason", "causes", "notes", "attempt", "replaces")
    rows = [[row[name] for name in names] for row in csv.DictReader(io.StringIO(table))]
    assert rows[2:] == [
        ["again", "42", "passed", "the reason of again", "", "From the survey", "2", "mended"],
        ["starved", "42", "", "", "memory budget", "From the survey", "2", ""],
    ]
    again = json.loads(render(report, "json"))[2]
    assert [again[name] for name in names] == [*rows[2][:4], [], "From the survey", 2, "mended"]


@pytest.mark.parametrize(
    ("expected", "cell"),
    [
        *((text, text) for text in ("007", "-5", "+5", "-1,200.50", "-.5%", "-1e-3", "1.10")),
        *((text, f"'{text}") for text in ("-5+A1", "=1", "-", "-e1", "-5\n=1", "-5 degrees")),
    ],
)
def test_expected_is_changed_only_if_it_could_be_a_formula(expected, cell):
    table = render(report_of([task("a", "1", expected=expected)]), "csv")
    [row] = csv.DictReader(io.StringIO(table))
    assert row["expected"] == cell
