"""The line between the supervisor and a team. Importing this does not load AutoGen."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from sandtower.core.blocks import Block, Code
from sandtower.core.events import Noted
from sandtower.core.readings import FileInfo, Image
from sandtower.core.spec import Credentials, TaskSpec
from sandtower.models.api import CallingTask
from sandtower.models.messages import Message


@dataclass(frozen=True)
class Brief:
    """What a team starts from."""

    task: str
    name: str
    spec: TaskSpec
    credentials: Credentials
    image: Image
    inputs: Sequence[FileInfo]
    history: Sequence[Message]  # from a checkpoint; empty at first, when the prompt opens it


class TurnApi(Protocol):
    """The part of `TaskApi` that a team needs for its turns, in any process.

    A SandtowerError from any method ends the task, and must leave `run_team` unchanged.
    """

    @property
    def spec(self) -> TaskSpec:
        """The spec as it is now, since an operator can raise limits."""

    async def before_model_call(self) -> list[Message]:
        """Wait out a pause and check the budgets. Returns messages that the model must get."""

    def record(self, event: Noted) -> None: ...

    async def run_blocks(self, blocks: Sequence[Code]) -> list[Block]:
        """Have each block decided and run, up to and including the first that is not `ok`."""

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        """Checkpoint the whole conversation so far. The turn that answers is finished too."""


class TaskApi(CallingTask, TurnApi, Protocol):
    """The supervisor's side of a task. Model calls and host tools are made on its event loop."""

    async def call_tool(self, name: str, arguments: str, call: Callable[[], Awaitable[str]]) -> str:
        """Have a host tool call decided, and make it if approved. Returns the model's result."""
