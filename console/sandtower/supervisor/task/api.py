"""The supervisor's side of a driver: see `teams.api.SupervisorApi`."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from sandtower.core import events as ev
from sandtower.core.blocks import NEW_KERNEL, Code, RanBlock
from sandtower.core.budgets import overspent
from sandtower.core.errors import BackendUnavailable, SandboxLost, SandtowerError, UsageError
from sandtower.core.pictures import Picture
from sandtower.core.racing import Background, cancel_all
from sandtower.core.spec import TaskSpec
from sandtower.core.tools import ToolResult, ToolSchema
from sandtower.models.messages import OPERATOR, SANDTOWER, Message
from sandtower.supervisor.errors import shutting_down
from sandtower.supervisor.journal import events, tasks
from sandtower.supervisor.task.blocks import BlockRunner
from sandtower.supervisor.task.checkpointer import Checkpointer
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.supervisor.task.questions import put_question
from sandtower.supervisor.task.setbacks import SetbackRecorder
from sandtower.supervisor.task.tools import ToolCaller
from sandtower.teams.api import Remark
from sandtower.workspace.uploads import Upload

T = TypeVar("T")

# A user's team can talk on without ever reaching its runner, and so without finishing a turn.
_CALLS_FOR_A_TURN = 10
_FRESH_SANDBOX = (
    "This task continues in a fresh sandbox. The files in /workspace are restored. "
    "Background processes and everything in /tmp are gone."
)


class SupervisedTaskApi:
    """What one attempt's driver is given. Once it is closed, it refuses anything more."""

    def __init__(
        self,
        context: TaskContext,
        lease: SandboxLease,
        runner: BlockRunner,
        tools: ToolCaller,
        checkpointer: Checkpointer,
        setbacks: SetbackRecorder,
    ) -> None:
        self.id = context.id
        self.pace = context.pace
        self.memory = checkpointer.committed.memory
        self._lease = lease
        self._context = context
        self._runner = runner
        self._tools = tools
        self._checkpointer = checkpointer
        self._setbacks = setbacks
        self._heard = checkpointer.committed.heard
        self._began = context.task.seq
        self._tell_of_sandbox = checkpointer.committed.turn > 0
        self._calls = 0
        self._acted_past_budget: set[str] = set()  # agents
        self._one_at_a_time = asyncio.Lock()
        self._in_flight = Background()
        self._closed = False

    @property
    def spec(self) -> TaskSpec:
        return self._context.task.spec

    @property
    def tools(self) -> list[ToolSchema]:
        return self._tools.schemas

    def unheard(self) -> list[ev.Intervened]:
        return self._context.services.journal.query_now(events.said, self._context.id, self._heard)

    async def before_model_call(self) -> list[Message]:
        await self._wait_to_go_on()
        self.require_budget()
        return self._begin_thinking()

    async def before_own_work(self, agent: str) -> list[Message]:
        await self._wait_to_go_on()
        if (error := self._overspent()) is None:
            self._acted_past_budget.clear()
        elif agent in self._acted_past_budget:
            raise error
        else:
            self._acted_past_budget.add(agent)
        return self._begin_thinking()

    async def _wait_to_go_on(self) -> None:
        self._checkpointer.start()
        await self._context.activity.unpaused()
        self._require_open()
        if self._context.draining:
            raise shutting_down()

    def _begin_thinking(self) -> list[Message]:
        """Returns what the team has yet to be told."""
        self._context.activity.interrupted.clear()
        self._context.activity.call_outdated.clear()
        self._context.activity.begin("thinking")
        messages = []
        if text := self.take_sandbox_news():
            messages.append(Message(role="user", source=SANDTOWER, text=text))
            if unsaved := self._context.task.unsaved:
                # The operator chose to go on, so even a team that had answered must be asked again.
                text = f"Some files were not saved, and are gone or out of date. {unsaved}"
                messages.append(Message(role="user", source=OPERATOR, text=text))
        if warning := self._setbacks.take_warning():
            messages.append(Message(role="user", source=SANDTOWER, text=warning))
        for said in self.unheard():
            self._heard = said.seq
            messages.append(Message(role="user", source=OPERATOR, text=said.text))
        return messages

    def take_sandbox_news(self) -> str:
        """What the driver must be told, once, if it goes on in a fresh sandbox."""
        if not self._tell_of_sandbox:
            return ""
        self._tell_of_sandbox = False
        return f"{_FRESH_SANDBOX} {NEW_KERNEL}" if self.spec.sandbox.kernel else _FRESH_SANDBOX

    async def interruption(self) -> None:
        await self._context.activity.interrupted.wait()

    async def call_outdated(self) -> None:
        await self._context.activity.call_outdated.wait()

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        return self._context.activity.waiting_for_pace()

    @property
    def is_watched(self) -> bool:
        return self._context.services.broadcaster.is_watched(self.id)

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        if not self._closed:
            self._lease.start()
            self._context.recent.retry = None
            self._context.activity.set_retrying(False)
            self._context.activity.quiet.restart()
            self._context.activity.stream(agent, text, reasoning)

    def record(self, event: Remark | ev.Compacted | ev.Retrying) -> None:
        self._require_open()
        context, activity = self._context, self._context.activity
        if isinstance(event, ev.Unsupervised) and event.text in context.task.unsupervised:
            return
        if isinstance(event, ev.Replied):
            event = event.model_copy(update={"turn": self._checkpointer.latest.turn + 1})
            context.recent.retry = None
            activity.set_retrying(False)
            self._calls += 1
        if isinstance(event, ev.Retrying):
            context.recent.retry = event.model_copy(update={"at": time.time()})
            activity.set_retrying(activity.doing == "thinking")
        if not (isinstance(event, ev.Noted | ev.Unsupervised) or context.recent.running):
            activity.clear_text()
        context.emit(event)

    async def run_blocks(self, blocks: Sequence[Code]) -> list[RanBlock]:
        ran = await self._act(lambda: self._runner.run_blocks(blocks))
        self._keep_denials(self._tools.take_denials())  # of the calls that the blocks made
        self._keep_denials([block.output for block in ran if block.outcome == "denied"])
        return ran

    async def call_tool(self, name: str, arguments: str) -> ToolResult:
        result = await self._act(lambda: self._tools.call(name, arguments))
        self._keep_denials(self._tools.take_denials())
        return result

    async def ask(self, agent: str, question: str) -> str:
        return await self._act(lambda: self._ask(agent, question))

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        self._require_open()
        self._calls = 0
        await self._checkpointer.finish_turn(messages, self._heard, self.memory)

    async def save_files(self) -> tuple[Picture, ...]:
        """Commit the turn that was finished last, or else the files. Returns the new pictures."""
        with self._context.activity.waiting_for_sandbox("files"):
            if self._checkpointer.committed.turn == self._checkpointer.latest.turn:
                await self._checkpointer.save_now()
            await self._checkpointer.settled()
        return self._checkpointer.pictures

    async def await_sandbox(self) -> None:
        await self._runner.await_sandbox()

    async def put_files(self, upload: Upload, act: ev.Intervened) -> None:
        """Change the workspace, and journal `act`. Raises UsageError."""

        async def put() -> None:
            await self._runner.await_sandbox()
            await self._context.activity.unpaused()
            try:
                await self._lease.put_files(upload, self._checkpointer.committed.snapshot)
            except (SandboxLost, BackendUnavailable, UsageError):
                raise
            except SandtowerError as error:  # such as a full workspace, which the task outlives
                raise UsageError(f"Cannot write to the workspace. {error}") from error
            self._context.emit(act)
            await self._checkpointer.save_now()

        await self._act(put)

    async def close(self) -> None:
        """Stop whatever the team set going, and refuse it anything more."""
        self._closed = True
        await self._in_flight.close()

    async def _act(self, action: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def in_turn() -> T:
            async with self._one_at_a_time:
                with self._context.activity.waiting_for_sandbox("files"):
                    await self._checkpointer.settled()
                return await action()

        self._require_open()
        work = self._in_flight.start(in_turn())
        try:
            return await asyncio.shield(work)
        finally:
            await cancel_all([work])

    async def _ask(self, agent: str, question: str) -> str:
        """The answer comes after whatever else the team has yet to hear."""
        await self._context.activity.unpaused()
        asked = self._context.task.seq
        if self.spec.outside:  # whose only messages are answers, so any earlier one is spent
            self._heard = asked
        before = self._context.services.journal.query_now(events.last_question, self.id)

        def is_answered() -> bool:
            # A message that has started the task again answers the question that it ended on.
            return any(
                said.seq > asked or before < said.seq <= self._began for said in self.unheard()
            )

        if not is_answered():
            await put_question(self._context, agent, question, is_answered)
        messages = self.unheard()
        self._heard = messages[-1].seq
        return "\n\n".join(said.text for said in messages)

    def _keep_denials(self, texts: list[str]) -> None:
        """Put them in the task's memory, which no compaction shortens."""
        denials = tuple(dict.fromkeys([*self.memory.denials, *texts]))
        self.memory = self.memory.model_copy(update={"denials": denials})

    def require_budget(self) -> None:
        if error := self._overspent():
            raise error

    def _overspent(self) -> SandtowerError | None:
        context, task = self._context, self._context.task
        spent = 0.0
        if task.batch_cost_budget:
            spent = context.services.journal.query_now(tasks.batch_cost, task.batch)
        turns = self._checkpointer.latest.turn + self._calls // _CALLS_FOR_A_TURN
        return overspent(task, turns, context.activity.work.elapsed, spent)

    def _require_open(self) -> None:
        if self._closed:
            raise SandtowerError("The task has ended.")
