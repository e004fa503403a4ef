"""The tables and the wording that the page and the Markdown share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sandtower.core.state import Task, total_usage
from sandtower.core.text import one_line, visible
from sandtower.core.units import format_cost, format_duration, format_size, plural
from sandtower.reports.report import Report, TaskReport

_FILES_LISTED = 200
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f]")
_VERDICTS = {True: "holds", False: "DIFFERS", None: "not readable"}


@dataclass(frozen=True)
class ReportTable:
    """Rows of text under a header, for either format to lay out."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    numbers: tuple[int, ...] = ()  # the columns that align right


def readable(text: str) -> str:
    """Visible text, without spelling out the harmless typography that prose and output have."""
    return visible(_ODD_SPACE.sub(" ", text).replace("\r\n", "\n").replace("\ufe0f", ""))


def moment(at: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def time_of_day(at: float) -> str:
    return moment(at, "%H:%M:%S")


def title(report: Report) -> str:
    tasks = [one.task for one in report.tasks]
    if len(tasks) == 1:
        return one_line(tasks[0].name)
    batches = {task.batch for task in tasks}
    return f"Batch {batches.pop()}" if len(batches) == 1 else plural(len(tasks), "task")


def totals(report: Report) -> dict[str, str]:
    tasks = [one.task for one in report.tasks]
    tokens, cost = total_usage(tasks)
    return {
        "Done": f"{sum(task.state == 'done' for task in tasks):,} of {len(tasks):,}",
        "Working time": format_duration(sum(task.worked for task in tasks)),
        "Tokens": _tokens(tokens),
        "Cost": format_cost(cost),
    }


def summary(report: Report) -> ReportTable:
    rows = [
        (
            task.name,
            task.state,
            one_line(readable(task.answer or task.error or ""), 160),
            format_duration(task.worked),
            _tokens(task.tokens),
            format_cost(task.cost),
        )
        for task in (one.task for one in report.tasks)
    ]
    return ReportTable(("Task", "State", "Answer", "Time", "Tokens", "Cost"), rows, (3, 4, 5))


def facts(task: Task) -> dict[str, str]:
    spec = task.spec
    found = {
        "id": task.id,
        "submitted": moment(task.created),
        "model": spec.model.name + (" (scripted)" if spec.model.scripted else ""),
        "turns": str(task.turns),
        "network": " ".join((spec.network.mode, *spec.network.allow)),
        "inputs": ", ".join(path.rpartition("/")[2] for path in spec.inputs),
        "mounts": ", ".join(
            f"{mount.target} ({'rw' if mount.writable else 'ro'})" for mount in spec.sandbox.mounts
        ),
        "started from": task.parent or "",
    }
    return {name: value for name, value in found.items() if value}


def decisions(one: TaskReport) -> ReportTable:
    rows = [
        (
            time_of_day(entry.at),
            entry.kind,
            one_line(entry.content, 60),
            (entry.decision or "") + ("" if entry.original is None else ", edited"),
            entry.by,
            entry.outcome or "",
            entry.sha256[:12],
        )
        for entry in one.audit
    ]
    return ReportTable(("Time", "Kind", "Content", "Decision", "By", "Outcome", "SHA-256"), rows)


def files(one: TaskReport) -> ReportTable:
    rows = [(f.path, format_size(f.size)) for f in one.files[:_FILES_LISTED]]
    if rest := one.files[_FILES_LISTED:]:
        rows.append((f"and {len(rest):,} more", format_size(sum(file.size for file in rest))))
    return ReportTable(("File", "Size"), rows, (1,))


def receipt(task: Task) -> ReportTable:
    rows: list[tuple[str, ...]] = []
    if found := task.receipt:
        rows = [("image", found.image, found.digest, ""), ("runtime", "", found.runtime, "")]
        rows += [(c.setting, c.expected, c.found, _VERDICTS[c.ok]) for c in found.checks]
    return ReportTable(("Setting", "Asked for", "Read back", "Result"), rows)


def _tokens(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"
