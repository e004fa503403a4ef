"""The tables and the wording that the page and the Markdown share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sandtower.core.outside import facts_of_driver
from sandtower.core.state import Task
from sandtower.core.text import one_line, visible
from sandtower.core.units import format_size
from sandtower.reports.report import TaskReport, replaced_task
from sandtower.workspace.clutter import clutter_among

_FILES_LISTED = 200
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f]")
_VERDICTS = {True: "holds", False: "DIFFERS", None: "not readable"}


@dataclass(frozen=True)
class StatusCell:
    """A cell that holds a state or a grade."""

    word: str


@dataclass(frozen=True)
class TaskLinks:
    """A cell that names tasks of the report, and counts any that it has no room for."""

    tasks: tuple[Task, ...]
    more: int = 0

    @property
    def ending(self) -> str:
        return f" and {self.more:,} more" if self.more else ""


Cell = str | StatusCell | TaskLinks


@dataclass(frozen=True)
class ReportTable:
    """Rows of cells under a header, for either format to lay out."""

    header: tuple[str, ...]
    rows: Sequence[tuple[Cell, ...]]
    numbers: tuple[int, ...] = ()  # the columns that align right


def readable(text: str) -> str:
    """Visible text, without spelling out the harmless typography that prose and output have."""
    return visible(_ODD_SPACE.sub(" ", text).replace("\r\n", "\n").replace("\ufe0f", ""))


def moment(at: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def time_of_day(at: float) -> str:
    return moment(at, "%H:%M:%S")


def facts(task: Task) -> dict[str, str]:
    spec = task.spec
    found = {
        "id": task.id,
        "submitted": moment(task.created),
        **facts_of_driver(task),
        "attempt": str(spec.trial.attempt) if spec.trial else "",
        "turns": str(task.turns),
        "network": " ".join((spec.network.mode, *spec.network.allow)),
        "inputs": ", ".join(path.rpartition("/")[2] for path in spec.inputs),
        "mounts": ", ".join(
            f"{mount.target} ({'rw' if mount.writable else 'ro'})" for mount in spec.sandbox.mounts
        ),
        "replaces" if replaced_task(task) else "started from": task.parent or "",
    }
    return {name: value for name, value in found.items() if value}


def criteria(task: Task) -> dict[str, str]:
    """What its result is judged by, as it was written, under headings."""
    grading = task.spec.grading
    found = {
        "Expected": grading.expected,
        "Expected, as a regular expression": grading.expected_regex,
        "Check": grading.check,
    }
    return {heading: text for heading, text in found.items() if text}


def grade_text(task: Task) -> str:
    if not (graded := task.graded):
        return ""
    verdict = f"{graded.grade}, by {graded.by}" if graded.by else str(graded.grade)
    return f"{verdict}: {graded.reason}" if graded.reason else verdict


def causes_text(task: Task) -> str:
    """A line for each cause, with the first evidence of it."""
    evidence = {setback.cause: f": {setback.evidence}" for setback in reversed(task.setbacks)}
    return "\n".join(cause + evidence.get(cause, "") for cause in task.causes)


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
    clutter = clutter_among([file.path for file in one.files])
    own = [file for file in one.files if file.path not in clutter]
    rows = [(file.path, format_size(file.size)) for file in own[:_FILES_LISTED]]
    if rest := own[_FILES_LISTED:]:
        rows.append((f"and {len(rest):,} more", format_size(sum(file.size for file in rest))))
    if clutter:
        size = sum(file.size for file in one.files if file.path in clutter)
        rows.append((f"and {len(clutter):,} in .git, caches and environments", format_size(size)))
    return ReportTable(("File", "Size"), rows, (1,))


def receipt(task: Task) -> ReportTable:
    rows: list[tuple[str, ...]] = []
    if found := task.receipt:
        rows = [("image", found.image, found.digest, ""), ("runtime", "", found.runtime, "")]
        rows += [("node", "", found.node, "")] if found.node else []
        rows += [(c.setting, c.expected, c.found, _VERDICTS[c.ok]) for c in found.checks]
    return ReportTable(("Setting", "Asked for", "Read back", "Result"), rows)


def weaker(task: Task) -> ReportTable:
    sentences = task.receipt.weaker if task.receipt else ()
    return ReportTable(("What differs",), [(sentence,) for sentence in sentences])
