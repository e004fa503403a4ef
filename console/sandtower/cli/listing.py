"""Tasks, requests and diagnoses, as tables, text and JSON."""

import contextlib
import textwrap
import time
from collections.abc import Mapping, Sequence
from unicodedata import east_asian_width

from sandtower.cli import output
from sandtower.cli.table import Row, show_table
from sandtower.client.connection import Connection, Disconnected
from sandtower.core.blocks import Block, format_stacks
from sandtower.core.hints import hints_of
from sandtower.core.rehearsal import Rehearsal
from sandtower.core.requests import Request, RequestContext
from sandtower.core.spec import TaskSpec
from sandtower.core.state import Task
from sandtower.core.text import has_hidden, one_line, visible
from sandtower.core.units import format_count, format_duration
from sandtower.core.verdicts import Diagnosis
from sandtower.protocol.commands import GetBlocks

_PAGE = 25
_LABEL = 8
_PIECE = 4000  # textwrap takes quadratic time over one long word
_CONTEXT_WIDTH = 66  # With its label, a line fits a terminal of 80 columns.


def show_tasks(tasks: Sequence[Task]) -> None:
    rows, now = [], time.time()
    for task in tasks:
        age, tokens = format_duration(now - task.created), format_count(task.tokens)
        doing = task.question.text if task.question else task.detail
        # A detail may end in the back end's reason for a wait, which is worth its room.
        width = 160 if task.detail else 60
        detail = one_line(task.error or task.answer or doing or task.spec.prompt, width)
        if task.spec.outside:
            tokens = "outside"
        rows.append((task.id, task.name, task.batch, task.state, age, tokens, detail))
    header = ("ID", "NAME", "BATCH", "STATE", ">AGE", ">TOKENS", "DETAIL")
    show_with_grades(header, rows, tasks, {"NODE": [one_line(t.node or "", 63) for t in tasks]})


def describe_grade(task: Task) -> str | None:
    if (graded := task.graded) is None:
        return None
    grade = f"{graded.grade} by {graded.by}" if graded.by else str(graded.grade)
    return f"{grade}: {graded.reason}" if graded.reason else grade


def describe_check_inputs(spec: TaskSpec) -> str:
    paths = spec.grading.check_inputs
    return "\n".join(f"{path} as /workspace/{spec.place_of_check_input(path)}" for path in paths)


def show_with_grades(
    header: Row, rows: Sequence[Row], tasks: Sequence[Task], more: Mapping[str, list[str]] = {}
) -> None:
    """`more`, grades and causes come before the last column, each only if some task has one."""
    added: dict[str, list[str]] = {
        **more,
        "GRADE": [task.grade or "" for task in tasks],
        "CAUSES": [",".join(task.causes) for task in tasks],
    }
    added = {title: cells for title, cells in added.items() if any(cells)}
    show_table(
        (*header[:-1], *added, header[-1]),
        [
            (*row[:-1], *(cells[place] or "-" for cells in added.values()), row[-1])
            for place, row in enumerate(rows)
        ],
    )


async def show_with_blocks(connection: Connection, tasks: Sequence[Task]) -> None:
    """The tasks as JSON. If the supervisor has gone they are still listed, without blocks."""
    listed = output.JsonList()
    for start in range(0, len(tasks), _PAGE):
        page = tasks[start : start + _PAGE]
        blocks: dict[str, list[Block]] = {}
        with contextlib.suppress(Disconnected):
            blocks = await connection.call(GetBlocks(tasks=tuple(task.id for task in page)))
        for task in page:
            listed.add(task.public(blocks.get(task.id)))
    listed.close()


def describe_request(request: Request, full: bool = False) -> str:
    """Its context, all of its content, what to look out for, and the commands that decide it."""
    remarks = [request.why] if request.why else []
    if has_hidden(request.content):
        remarks.append("It holds hidden characters, shown as <U+...>.")
    remarks += [f"Line {hint.line}: {hint.text}" for hint in hints_of(request)]
    return "\n".join(
        [
            *(_context_lines(request.context, full) if request.context else []),
            output.quoted_exactly(request.content),
            *(f"  ! {one_line(remark)}" for remark in remarks),
            *([describe_rehearsal(request.rehearsal, "  ")] if request.rehearsal else []),
            *([f"  sandtower rehearse {request.id}"] if request.kind == "code" else []),
            f"  sandtower approve {request.id} --sha256 {request.sha256}",
            f"  sandtower deny {request.id} --reason TEXT",
        ]
    )


def describe_rehearsal(rehearsal: Rehearsal, indent: str = "") -> str:
    ending = f"{rehearsal.headline} after {format_duration(rehearsal.seconds)}"
    heading = f"{indent}Rehearsed in a throwaway copy by {one_line(rehearsal.by)}: {ending}"
    return "\n".join([heading, *(f"{indent}  {line}" for line in rehearsal.report.split("\n"))])


def _context_lines(context: RequestContext, full: bool) -> list[str]:
    """Every line has its label, so that none of the model's can pass for another's."""
    lines, folded = [], False
    for part in context.parts():
        label = f"  {part.label:<{_LABEL}} "
        if not part.text:
            lines.append(f"{label}({part.note})")
            continue
        text = part.text if full or part.label == "result" else " ".join(part.text.split())
        most = 2000 if part.label in ("prompt", "operator") else 400
        if len(text) > most and not full:
            text, folded = f"{text[: most // 2]} [...] {text[-most // 2 :]}", True
        note = f"({part.note}) " if part.note else ""
        lines += [f"{label}> {line}" for line in _wrapped(note + visible(text))]
    if folded:
        lines.append("  [...] marks what is folded. `sandtower approvals --full` shows it whole.")
    return lines


def _wrapped(text: str) -> list[str]:
    """So that the terminal does not wrap it, onto lines with no label."""
    is_wide = not text.isascii() and any(east_asian_width(char) in "WF" for char in text)
    width = _CONTEXT_WIDTH // 2 if is_wide else _CONTEXT_WIDTH
    pieces = (
        line[at : at + _PIECE]
        for line in text.split("\n")
        for at in range(0, len(line) or 1, _PIECE)
    )
    return [
        line
        for piece in pieces
        for line in textwrap.wrap(piece, width, break_on_hyphens=False) or [""]
    ]


def describe_diagnosis(diagnosis: Diagnosis) -> str:
    lines = [f"Verdict: {diagnosis.verdict}"]
    if diagnosis.causes:
        lines.append(f"Causes: {', '.join(diagnosis.causes)}")
    lines += [f"  - {one_line(line, 1000)}" for line in diagnosis.evidence]
    if diagnosis.stacks:
        lines.append(output.quoted(format_stacks(diagnosis.stacks)))
    return "\n".join([*lines, f"Remedy: {diagnosis.remedy}"])
