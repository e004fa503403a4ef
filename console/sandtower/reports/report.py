"""What a report holds, whatever its format. It has no host path left in it."""

from dataclasses import dataclass

from sandtower.core.blocks import Block
from sandtower.core.readings import FileInfo, Sample
from sandtower.core.requests import AuditEntry
from sandtower.core.state import Task
from sandtower.core.steps import Step


@dataclass(frozen=True)
class Chart:
    """An image that a task made, to be embedded in the page."""

    path: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class TaskReport:
    """All that a report says of one task."""

    task: Task
    blocks: list[Block]
    steps: list[Step]
    audit: list[AuditEntry]
    samples: list[Sample]
    files: list[FileInfo]
    charts: list[Chart]
    gaps: list[str]  # what the report should show and cannot


@dataclass(frozen=True)
class Report:
    """The tasks of one export, and the time at which it was made."""

    tasks: list[TaskReport]
    made: float
