"""One model call: what is asked, what comes back, and who takes part."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from sandtower.core.events import Compacted, Noted, Replied, Retrying
from sandtower.core.model import Model
from sandtower.core.spec import TaskSpec
from sandtower.models.address import Address
from sandtower.models.faults import Fault, Lesson
from sandtower.models.memory import Memory
from sandtower.models.messages import Message
from sandtower.models.pace.pace import Pace

Finish = Literal["whole", "cut", "filtered", "refused"]


class ModelPrompt(Model):
    """All that one call sends."""

    agent: str
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...] = ()  # each has a name, a description and its parameters
    tool_choice: str = "auto"  # or "required", or "none"
    forced_tool: str | None = None
    options: dict[str, Any] = {}  # such as `temperature`, under their Chat Completions names
    number: int = 0  # by which an adapter finds what it could not put into JSON


class TokenUsage(Model):
    """The tokens of one call, as the endpoint counted them."""

    read: int
    written: int  # with the reasoning
    cache_read: int = 0  # these two are parts of `read`
    cache_written: int = 0


class Reply(Model):
    """What the model answered to one call, and how the answer ended."""

    message: Message
    reasoning: str = ""
    finish: Finish = "whole"
    usage: TokenUsage | None = None  # None if the endpoint did not say


class ReplyPiece(NamedTuple):
    """A part of a reply. An empty one is only a sign of life."""

    text: str = ""
    reasoning: str = ""
    hidden: int = 0  # characters of tool calls and of the provider's own fields

    @property
    def size(self) -> int:
        return len(self.text) + len(self.reasoning) + self.hidden


class Watcher(Protocol):
    """Is told of a reply as it arrives."""

    def on_headers(self, headers: Mapping[str, str]) -> None: ...

    def on_piece(self, piece: ReplyPiece) -> None: ...

    async def rest(self) -> None:
        """Await this between pieces, so that they can gather while many replies arrive."""


class Endpoint(Protocol):
    """Makes single tries of a call. Timing, pacing and retrying are done above it."""

    address: Address

    async def send(
        self, prompt: ModelPrompt, lessons: frozenset[Lesson], watcher: Watcher
    ) -> Reply | Fault:
        """`lessons` are what the endpoint's earlier refusals have taught."""

    async def model_names(self) -> list[str]:
        """Empty if it does not tell."""

    async def close(self) -> None: ...


class CallingTask(Protocol):
    """The task that makes a model call: its limits, its pace, and where the call is recorded."""

    memory: Memory  # each checkpoint stores it as it is then

    @property
    def id(self) -> str: ...

    @property
    def spec(self) -> TaskSpec:
        """The spec as it is now, since an operator can raise limits."""

    @property
    def pace(self) -> Pace: ...

    @property
    def is_watched(self) -> bool:
        """Whether somebody sees its replies arrive."""

    async def interruption(self) -> None:
        """Returns when the operator interrupts. The call is then dropped, and begun anew."""

    async def call_outdated(self) -> None:
        """Returns at a message or a pause. A call that still waits is then prepared again."""

    def require_budget(self) -> None:
        """Raises if a budget has run out."""

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        """The time spent in this context does not count towards the task's time limit."""

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        """An empty text is a sign of progress that has nothing to show."""

    def record(self, event: Replied | Compacted | Retrying | Noted) -> None: ...
