"""A report as one HTML page that runs nothing and fetches nothing."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from importlib import resources

from sandtower import __version__
from sandtower.core.readings import WEAKER
from sandtower.core.steps import Step
from sandtower.core.units import plural
from sandtower.reports import overview, tables
from sandtower.reports.markup import Markup, code, prose, tag
from sandtower.reports.plot import plots
from sandtower.reports.rendered import answer, rendered
from sandtower.reports.report import Chart, Report, TaskReport

# By state or by grade.
_GLYPHS = {
    "done": "✓",
    "passed": "✓",
    "failed": "✗",
    "killed": "■",
    "interrupted": "!",
    "error": "!",
}
_TONES = {"done": "good", "passed": "good", "failed": "bad", "error": "notable"}
_LINES_UNFOLDED = 24
_TASKS_UNFOLDED = 10


def to_html(report: Report) -> str:
    style = resources.files("sandtower.reports").joinpath("page.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{overview.title(report)} - Sandtower"),
        tag("style", Markup(style)),
    )
    unfolded = len(report.tasks) <= _TASKS_UNFOLDED
    body = tag(
        "body",
        _header(report),
        (tag("article", _task(one, unfolded), id=f"task-{one.task.id}") for one in report.tasks),
        tag("footer", f"Sandtower {__version__}. Times are in UTC. Host paths are shortened to …"),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _header(report: Report) -> Markup:
    sections = overview.sections(report)
    return tag(
        "header",
        tag("p", f"Sandtower report · {tables.moment(report.made)}", class_="quiet"),
        tag("h1", overview.title(report)),
        _pairs(overview.totals(report), "totals"),
        *(_overview_section(section, headed=len(sections) > 1) for section in sections),
    )


def _overview_section(section: overview.OverviewSection, headed: bool) -> Iterator[Markup]:
    if headed:
        yield tag("h3", section.heading)
    yield _table(section.table)
    for note in section.notes:
        yield tag("p", note, class_="quiet")


def _task(one: TaskReport, unfolded: bool) -> Iterator[Markup]:
    task = one.task
    grade = [_status(task.grade, "graded ")] if task.grade else []
    yield tag("h2", task.name, _status(task.state), grade)
    yield _pairs(tables.facts(task), "facts")
    yield tag("h3", "Prompt")
    yield from prose(task.spec.prompt)
    tone = _TONES[task.grade or "done"]
    yield from _callout("Answer", task.answer, tone, answer)
    yield from _callout("Error", task.error, "bad")
    for heading, text in tables.criteria(task).items():
        yield tag("h3", heading)
        yield code(text, None)
    yield from _callout("Grade", tables.grade_text(task), tone)
    yield from _callout("Causes", tables.causes_text(task), "notable")
    yield from _callout("Notes", task.spec.notes, "plain")
    for note in (*task.alarms, *one.gaps):
        yield tag("div", prose(note), class_="callout notable")
    if one.charts:
        yield tag("h3", "Charts")
        yield tag("div", map(_chart, one.charts), class_="charts")
    if one.samples:
        yield tag("h3", "Resources, each scaled to its peak")
        yield tag("div", plots(task, one.samples), class_="plots")
    if one.steps:
        steps = tag("ol", map(_step, one.steps), class_="steps")
        yield _section("Transcript", plural(len(one.steps), "step"), steps, unfolded)
    for heading, note, table in (
        ("Decisions", plural(len(one.audit), "entry", "entries"), tables.decisions(one)),
        ("Files", plural(len(one.files), "file"), tables.files(one)),
    ):
        if table.rows:
            yield _section(heading, note, _table(table), len(table.rows) <= 30 and unfolded)
    if task.receipt:
        results = [check.ok for check in task.receipt.checks]
        note = f"{results.count(True)} of {plural(len(results), 'setting')} read back as asked for"
        if task.receipt.weaker:
            note += f"; {plural(len(task.receipt.weaker), 'wall')} weaker than by default"
        yield _section("Receipt", note, _table(tables.receipt(task)), not all(results))
        if (weaker := tables.weaker(task)).rows:
            yield _section(WEAKER, plural(len(weaker.rows), "wall"), _table(weaker), True)


def _callout(
    heading: str, text: str | None, tone: str, show: Callable[[str], Iterator[Markup]] = prose
) -> Iterator[Markup]:
    if text:
        yield tag("h3", heading)
        yield tag("div", show(text), class_=f"callout {tone}")


def _section(heading: str, note: str, content: Markup, unfolded: bool) -> Markup:
    summary = tag("summary", tag("h3", heading), tag("span", note, class_="quiet"))
    return tag("details", summary, content, **({"open": ""} if unfolded else {}))


def _step(step: Step) -> Markup:
    line = tag("div", tag("b", step.speaker), tag("span", step.line), class_="line")
    time = tag("time", tables.time_of_day(step.event.at))
    return tag("li", time, tag("div", line, _body(step)), class_=step.tone)


def _body(step: Step) -> Iterable[Markup]:
    if not step.text:
        return []
    if step.kind == "reply":
        return map(rendered, step.passages)
    if step.syntax == "prose":
        return prose(step.text)
    if step.syntax != "output":
        return [code(step.text, step.syntax)]
    output = tag("pre", tag("samp", tables.readable(step.text).rstrip()), class_="output")
    lines = step.text.rstrip().count("\n") + 1
    if lines <= _LINES_UNFOLDED:
        return [output]
    return [tag("details", tag("summary", f"{lines:,} lines of output", class_="quiet"), output)]


def _chart(chart: Chart) -> Markup:
    # As an image, an SVG can run no script and load nothing.
    source = f"data:{chart.media_type};base64,{base64.b64encode(chart.data).decode()}"
    name = chart.path if chart.turn is None else f"{chart.path}, as turn {chart.turn} left it"
    return tag("figure", tag("img", src=source, alt=chart.path), tag("figcaption", name))


def _status(word: str, before: str = "") -> Markup:
    text = f"{_GLYPHS.get(word, '•')} {before}{word}"
    return tag("span", text, class_=f"state {_TONES.get(word, 'plain')}")


def _links(links: tables.TaskLinks) -> Iterator[str]:
    for index, task in enumerate(links.tasks):
        if index:
            yield ", "
        yield tag("a", task.name, href=f"#task-{task.id}")
    yield links.ending


def _pairs(pairs: dict[str, str], kind: str) -> Markup:
    items = (tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs.items())
    return tag("dl", items, class_=kind)


def _table(table: tables.ReportTable) -> Markup:
    def cell(name: str, column: int, value: tables.Cell) -> Markup:
        if isinstance(value, tables.StatusCell):
            return tag(name, _status(value.word))
        if isinstance(value, tables.TaskLinks):
            return tag(name, _links(value), class_="long")
        if column in table.numbers:
            return tag(name, value, class_="number")
        return tag(name, value, class_="long" if len(value) > 24 else "short")

    def row(cells: tuple[tables.Cell, ...], name: str) -> Markup:
        return tag("tr", (cell(name, column, value) for column, value in enumerate(cells)))

    body = tag("tbody", (row(cells, "td") for cells in table.rows))
    return tag("div", tag("table", tag("thead", row(table.header, "th")), body), class_="scroll")
