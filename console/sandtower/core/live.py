"""What the supervisor tells attached clients besides events. None of it is journalled."""

from typing import Annotated, Literal

from pydantic import Field

from sandtower.core.events import Event
from sandtower.core.model import Model
from sandtower.core.pacing import PaceReading
from sandtower.core.readings import EngineInfo, HostTraffic, Sample
from sandtower.core.state import Task
from sandtower.core.verdicts import Verdict


class Status(Model):
    type: Literal["status"] = "status"
    pid: int
    version: str
    slots: int
    busy: int  # slots in use
    queued: int
    engine: EngineInfo | None = None
    engine_error: str | None = None
    journal_error: str | None = None
    orphans: int = 0
    activity: str = ""  # such as the latest line of an image build
    draining: bool = False
    endpoints: tuple[PaceReading, ...] = ()  # those that live tasks use


class Vitals(Model):
    sample: Sample | None = None
    stuck: Verdict | None = None  # set while the task should be flagged
    silent: float = 0.0
    traffic: tuple[HostTraffic, ...] = ()


class Pulse(Model):
    """Once a second, for every task that holds a slot."""

    type: Literal["pulse"] = "pulse"
    vitals: dict[str, Vitals]


class LiveText(Model):
    """A piece of a reply or of a block's output, for clients that watch the task.

    Pieces may be dropped under load. The Replied or BlockFinished event that follows is complete.
    """

    type: Literal["text"] = "text"
    task: str
    agent: str | None  # None for a block's output
    text: str
    reasoning: bool = False  # the agent's reasoning, and not yet its reply
    fresh: bool = False  # replaces what came before


class Revived(Model):
    """An ended task is live again. Sent ahead of its events, since a client may not hold it."""

    type: Literal["revived"] = "revived"
    task: Task


class Pruned(Model):
    type: Literal["pruned"] = "pruned"
    tasks: tuple[str, ...]


Push = Annotated[Event | Status | Pulse | LiveText | Revived | Pruned, Field(discriminator="type")]
