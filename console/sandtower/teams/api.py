"""The line between a task and whatever drives it. Importing this loads no agent framework."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sandtower.core.blocks import Code, RanBlock
from sandtower.core.events import Compacted, Noted, Replied, Retrying, Unsupervised
from sandtower.core.readings import FileInfo, Image
from sandtower.core.spec import Credentials, TaskSpec
from sandtower.core.tools import ToolResult, ToolSchema
from sandtower.models.api import CallingTask
from sandtower.models.messages import Message

Remark = Replied | Noted | Unsupervised  # what a driver may add to its task's transcript


@dataclass(frozen=True)
class Brief:
    """What a driver starts from."""

    task: str
    name: str
    spec: TaskSpec
    credentials: Credentials
    image: Image
    inputs: Sequence[FileInfo]
    history: Sequence[Message]  # from a checkpoint; empty at first, when the prompt opens it
    tools: Sequence[ToolSchema] = ()
    folders: Sequence[str] = ()  # that the back end mounts read-only in every sandbox


class TaskApi(Protocol):
    """What a driver may ask of its task, from any process.

    A SandtowerError from any method ends the task, and must leave the driver unchanged.
    """

    @property
    def spec(self) -> TaskSpec:
        """The spec as it is now, since an operator can raise limits."""

    async def before_model_call(self) -> list[Message]:
        """Wait out a pause and check the budgets. Returns messages that the model must get."""

    async def before_own_work(self, agent: str) -> list[Message]:
        """The same before an agent acts with no model, as far as is known.

        That may end the team, so each agent may do it once after a budget is spent.
        """

    def record(self, event: Remark) -> None: ...

    async def run_blocks(self, blocks: Sequence[Code]) -> list[RanBlock]:
        """Have each block decided and run, up to and including the first that is not `ok`."""

    async def call_tool(self, name: str, arguments: str) -> ToolResult:
        """Have a host tool's call decided, and made if it is approved. `arguments` are JSON."""

    async def ask(self, agent: str, question: str) -> str:
        """Put a question to the operator, and wait for the answer with the clocks stopped."""

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        """Checkpoint the whole conversation so far. The turn that answers is finished too."""


class SupervisorApi(CallingTask, TaskApi, Protocol):
    """`TaskApi` in the supervisor's own process, where model calls are made too."""

    def record(self, event: Remark | Compacted | Retrying) -> None: ...


class Driver(Protocol):
    """Takes a task to its answer: the default team, an own team, or an outside program."""

    async def __call__(self, brief: Brief, api: SupervisorApi, /) -> str:
        """Returns the answer, or raises SandtowerError. Cancelling it stops the driver."""
