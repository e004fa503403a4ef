"""A report as Markdown. Outside text is only ever in a code span or a fence."""

import re
from collections.abc import Iterator

from sandtower.core.readings import WEAKER
from sandtower.core.steps import Step
from sandtower.core.text import one_line, visible
from sandtower.reports import overview, tables
from sandtower.reports.report import Report, TaskReport

# Words that no dialect of Markdown reads as markup, a mention or a link. A dollar sign that begins
# a word and has a digit after it cannot close a formula.
_PLAIN = re.compile(r"(?:[^\W_]|[ ,%()/-]|(?<=\d)[.:](?=\d)|[.:](?= |$)|(?<!\S)\$(?=\d))*")


def to_markdown(report: Report) -> str:
    totals = ". ".join(f"{name}: {value}" for name, value in overview.totals(report).items())
    parts = [
        f"# {_inline(overview.title(report))}",
        f"Sandtower report of {tables.moment(report.made)}. {totals}.",
    ]
    sections = overview.sections(report)
    for section in sections:
        if len(sections) > 1:
            parts.append(f"## {section.heading}")
        parts += [_table(section.table), *map(_inline, section.notes)]
    for one in report.tasks:
        parts += _task(one)
    return "\n\n".join(parts) + "\n"


def _task(one: TaskReport) -> Iterator[str]:
    task = one.task
    grade = f", graded {task.grade}" if task.grade else ""
    yield f"## {_inline(task.name)} ({task.state}{grade})"
    yield "\n".join(f"- {name}: {_inline(value)}" for name, value in tables.facts(task).items())
    texts = {
        "Prompt": task.spec.prompt,
        "Answer": task.answer,
        "Error": task.error,
        **tables.criteria(task),
        "Grade": tables.grade_text(task),
        "Causes": tables.causes_text(task),
        "Notes": task.spec.notes,
        "Warnings": "\n".join((*task.alarms, *one.gaps)),
    }
    for heading, text in texts.items():
        if text:
            yield f"### {heading}\n\n{_fenced(tables.readable(text))}"
    if one.steps:
        yield "### Transcript"
        yield from map(_step, one.steps)
    for heading, table in (
        ("Decisions", tables.decisions(one)),
        ("Files", tables.files(one)),
        ("Receipt", tables.receipt(task)),
        (WEAKER, tables.weaker(task)),
    ):
        if table.rows:
            yield f"### {heading}\n\n{_table(table)}"


def _step(step: Step) -> str:
    line = f"{tables.time_of_day(step.event.at)} {_inline(step.speaker)}: {_inline(step.line)}"
    if not step.text:
        return line
    if step.syntax in ("prose", "output"):
        return f"{line}\n\n{_fenced(tables.readable(step.text))}"
    return f"{line}\n\n{_fenced(visible(step.text), step.syntax)}"


def _table(table: tables.ReportTable) -> str:
    rule = ["---:" if n in table.numbers else "---" for n in range(len(table.header))]
    rows = ([_cell(cell).replace("|", r"\|") for cell in row] for row in table.rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, rule, *rows))


def _cell(cell: tables.Cell) -> str:
    if isinstance(cell, tables.TaskLinks):
        return ", ".join(_inline(task.name) for task in cell.tasks) + cell.ending
    return cell.word if isinstance(cell, tables.StatusCell) else _inline(cell)


def _inline(text: str) -> str:
    line = one_line(text, 1000)
    if _PLAIN.fullmatch(line):
        return line
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _fenced(text: str, syntax: str = "text") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{syntax}\n{text.rstrip()}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
