"""What a report holds, whatever its format. It has no host path left in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sandtower.core import events as ev
from sandtower.core.batch_summary import BatchSummary
from sandtower.core.blocks import Block
from sandtower.core.readings import FileInfo, Sample
from sandtower.core.requests import AuditEntry
from sandtower.core.state import Task
from sandtower.core.steps import Narrator, Step, StepKind

# A report gives the prompt, the inputs, the origin and the sandbox in sections of their own.
_LEFT_OUT: tuple[StepKind, ...] = ("task", "inputs", "origin", "sandbox")


@dataclass(frozen=True)
class Chart:
    """An image that a task made, to be embedded in the page."""

    path: str
    media_type: str
    data: bytes
    turn: int | None = None  # that drew it, if the task has since changed or deleted the file


@dataclass(frozen=True)
class TaskReport:
    """All that a report says of one task. What its format does not show may be left empty."""

    task: Task
    blocks: list[Block] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    audit: list[AuditEntry] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    files: list[FileInfo] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what the report should show and cannot


@dataclass(frozen=True)
class Report:
    """The tasks of one export, and the time at which it was made."""

    tasks: list[TaskReport]
    made: float
    batch: BatchSummary | None = None  # if it is of one, with the tries that retries replaced


def replaced_task(task: Task) -> str | None:
    """The id of the task that this one retries. A fork has a parent too, and replaces nothing."""
    return task.parent if task.original else None


def report_steps(events: Iterable[ev.Event]) -> list[Step]:
    narrator, steps = Narrator(), []
    for event in events:
        for step in narrator.tell(event):
            if step.kind == "ending":
                # An error can be long, so it goes under the line. The answer has its own section.
                steps.append(replace(step, reason="", body=step.reason))
            elif step.kind not in _LEFT_OUT and not step.repeated:
                steps.append(step)
    return steps
