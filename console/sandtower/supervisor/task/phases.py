"""The phases of a live task, and the moves between them. A pause holds a task in its phase."""

from dataclasses import dataclass
from enum import Enum, auto

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError


class Phase(Enum):
    """Where a live task is in its life. Users see its `state` instead."""

    QUEUED = auto()  # it waits for a slot
    PREPARING = auto()  # it holds a slot, and gets its image and its checkpoint
    WORKING = auto()  # its team is at work; only now can it have a sandbox
    MOVING = auto()  # it leaves a sandbox that is lost or too small, for a fresh one
    STRANDED = auto()  # it waits for the back end to answer again
    GRADING = auto()  # it has answered and left its sandbox, and its result is being judged
    CLOSING = auto()  # its ending is settled, and its files are saved and its sandbox removed
    ENDED = auto()  # its end is journalled


NEXT_PHASES = {
    Phase.QUEUED: {Phase.PREPARING, Phase.ENDED},
    Phase.PREPARING: {Phase.WORKING, Phase.MOVING, Phase.STRANDED, Phase.CLOSING},
    Phase.WORKING: {Phase.MOVING, Phase.STRANDED, Phase.GRADING, Phase.CLOSING},
    Phase.GRADING: {Phase.MOVING, Phase.CLOSING},
    Phase.MOVING: {Phase.PREPARING, Phase.CLOSING},
    Phase.STRANDED: {Phase.PREPARING, Phase.CLOSING},
    Phase.CLOSING: {Phase.ENDED},
    Phase.ENDED: set(),
}


@dataclass(frozen=True)
class Ending:
    """How a task is to end."""

    state: ev.EndState
    answer: str | None = None
    error: SandtowerError | None = None
    graded: ev.Graded | None = None
