"""What a report holds, whatever its format. It has no host path left in it."""

from dataclasses import dataclass
from typing import Literal

from sandtower.core.blocks import Block
from sandtower.core.readings import FileInfo, Sample
from sandtower.core.requests import AuditEntry
from sandtower.core.state import Task

Tone = Literal["plain", "good", "bad", "notable"]


@dataclass(frozen=True)
class Step:
    """One entry of a transcript."""

    at: float
    who: str
    what: str  # a line
    text: str = ""
    syntax: Literal["prose", "output", "diff", "python", "sh"] = "output"
    tone: Tone = "plain"


@dataclass(frozen=True)
class Chart:
    path: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class TaskReport:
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
    tasks: list[TaskReport]
    made: float
