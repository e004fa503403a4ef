"""What the supervisor tells attached clients besides events. None of it is journalled."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from sandtower.core.events import Event
from sandtower.core.holdups import HoldupGroup
from sandtower.core.model import Model
from sandtower.core.pacing import PaceReading
from sandtower.core.readings import BackendInfo, HostLoad, HostTraffic, Sample
from sandtower.core.state import Task
from sandtower.core.verdicts import Verdict


class Status(Model):
    """The supervisor's own state, which is pushed whenever it changes."""

    type: Literal["status"] = "status"
    pid: int
    version: str
    slots: int
    busy: int  # slots in use
    queued: int
    backend_name: str = ""  # known as soon as a client has named one, whether or not it answers
    # Each also goes by its name in `public`, under which an older supervisor sends it.
    backend: BackendInfo | None = Field(None, validation_alias=AliasChoices("backend", "engine"))
    backend_error: str | None = Field(
        None, validation_alias=AliasChoices("backend_error", "engine_error")
    )
    journal_error: str | None = None
    orphans: int = 0
    activity: str = ""  # such as the latest line of an image build
    draining: bool = False
    endpoints: tuple[PaceReading, ...] = ()  # those that live tasks use
    host: HostLoad | None = None  # known while a sandbox runs that can see it
    held_back: bool = False  # new tasks are, for lack of cores
    holdups: tuple[HoldupGroup, ...] = ()  # the sandboxes that the back end cannot start yet

    def public(self) -> dict[str, Any]:
        """The status as `--json` gives it. Scripts rely on these names."""
        fields = self.model_dump(mode="json", exclude={"type"})
        if backend := fields.pop("backend"):
            details = backend.pop("details")
            backend.update(details)
        fields["engine"] = backend
        fields["engine_error"] = fields.pop("backend_error")
        return fields


class Vitals(Model):
    """The live figures of one task, which are pushed and never journalled."""

    sample: Sample | None = None
    stuck: Verdict | None = None  # set while the task should be flagged
    delay: Verdict | None = None  # set while it waits for the host, which needs nobody
    silent: float = 0.0
    traffic: tuple[HostTraffic, ...] = ()


class Pulse(Model):
    """For every task that holds a slot: each second, or every other in a very large fleet."""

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
    """These tasks have been deleted."""

    type: Literal["pruned"] = "pruned"
    tasks: tuple[str, ...]


Push = Annotated[Event | Status | Pulse | LiveText | Revived | Pruned, Field(discriminator="type")]
