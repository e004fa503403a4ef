"""The supervisor's side of a team: see `teams.api.TaskApi`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from sandtower.core import events as ev
from sandtower.core.blocks import NEW_KERNEL, Block, Code
from sandtower.core.budgets import overspent
from sandtower.core.errors import SandtowerError
from sandtower.core.racing import Background, cancel_all, first_of
from sandtower.core.spec import TaskSpec
from sandtower.core.text import clip, well_formed
from sandtower.models.messages import OPERATOR, SANDTOWER, Message
from sandtower.supervisor.errors import shutting_down
from sandtower.supervisor.journal import events, tasks
from sandtower.supervisor.task.blocks import BlockRunner, refusal
from sandtower.supervisor.task.checkpointer import Checkpointer
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.supervisor.task.setbacks import SetbackRecorder

T = TypeVar("T")

# A user's team can talk on without ever reaching its runner, and so without finishing a turn.
_CALLS_FOR_A_TURN = 10
_FRESH_SANDBOX = (
    "This task continues in a fresh sandbox. The files in /workspace are restored. "
    "Background processes and everything in /tmp are gone."
)


class SupervisedTaskApi:
    """What one attempt's team is given. Once it is closed, it refuses the team anything more."""

    def __init__(
        self,
        context: TaskContext,
        lease: SandboxLease,
        runner: BlockRunner,
        checkpointer: Checkpointer,
        setbacks: SetbackRecorder,
    ) -> None:
        self.id = context.id
        self.pace = context.pace
        self.memory = checkpointer.committed.memory
        self._lease = lease
        self._context = context
        self._runner = runner
        self._checkpointer = checkpointer
        self._setbacks = setbacks
        self._heard = checkpointer.committed.heard
        self._tell_of_sandbox = checkpointer.committed.turn > 0
        self._calls = 0
        self._interrupted = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._in_flight = Background()
        self._closed = False

    @property
    def spec(self) -> TaskSpec:
        return self._context.task.spec

    def unheard(self) -> list[ev.Intervened]:
        return self._context.services.journal.query_now(events.said, self._context.id, self._heard)

    async def before_model_call(self) -> list[Message]:
        self._checkpointer.start()
        await self._context.activity.unpaused()
        self._require_open()
        if self._context.draining:
            raise shutting_down()
        self.require_budget()
        self._interrupted.clear()
        self._context.activity.call_outdated.clear()
        self._context.activity.begin("thinking")
        messages = []
        if self._tell_of_sandbox:
            self._tell_of_sandbox = False
            text = f"{_FRESH_SANDBOX} {NEW_KERNEL}" if self.spec.sandbox.kernel else _FRESH_SANDBOX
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

    def interrupt(self) -> None:
        self._interrupted.set()

    async def interruption(self) -> None:
        await self._interrupted.wait()

    async def call_outdated(self) -> None:
        await self._context.activity.call_outdated.wait()

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        return self._context.activity.waiting_for_pace()

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        if not self._closed:
            self._lease.start()
            self._context.recent.retry = None
            self._context.activity.set_retrying(False)
            self._context.activity.quiet.restart()
            self._context.activity.stream(agent, text, reasoning)

    def record(self, event: ev.Replied | ev.Compacted | ev.Retrying | ev.Noted) -> None:
        self._require_open()
        context, activity = self._context, self._context.activity
        if isinstance(event, ev.Replied):
            event = event.model_copy(update={"turn": self._checkpointer.latest.turn + 1})
            context.recent.retry = None
            activity.set_retrying(False)
            self._calls += 1
        if isinstance(event, ev.Retrying):
            context.recent.retry = event.model_copy(update={"at": time.time()})
            activity.set_retrying(activity.doing == "thinking")
        if not isinstance(event, ev.Noted):
            activity.clear_text()
        context.emit(event)

    async def run_blocks(self, blocks: Sequence[Code]) -> list[Block]:
        ran = await self._act(lambda: self._runner.run_blocks(blocks))
        for block in ran:
            if block.outcome == "denied":
                self._keep_denial(block.output)
        return ran

    async def call_tool(self, name: str, arguments: str, call: Callable[[], Awaitable[str]]) -> str:
        return await self._act(lambda: self._call_tool(name, arguments, call))

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        self._require_open()
        self._calls = 0
        await self._checkpointer.finish_turn(messages, self._heard, self.memory)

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

    async def _call_tool(
        self, name: str, arguments: str, call: Callable[[], Awaitable[str]]
    ) -> str:
        context, approvals = self._context, self._context.services.approvals
        await context.activity.unpaused()
        draft = approvals.draft(context.id, "tool", well_formed(f"{name} {arguments}"))
        decided = await approvals.ask(draft, context.waiting, context.credentials)
        if decided.decision != "approved":
            denial = f"The call was denied and did not run. {refusal(decided)}"
            self._keep_denial(denial)
            self._setbacks.after_denial(denial)
            return denial
        await context.activity.unpaused()
        self._interrupted.clear()
        context.activity.begin("running", f"tool {name}")
        context.recent.tool = name
        ok, output = False, "The call was interrupted."
        try:
            result = await first_of(call(), self.interruption())
            if result is not None:
                ok, output = True, result
        except Exception as error:
            output = f"The tool failed: {error}"
        finally:
            context.recent.tool = None
            output = clip(well_formed(output), self.spec.limits.model_output)
            seconds = context.activity.step.elapsed
            context.emit(
                ev.ToolFinished(request=decided.request, ok=ok, output=output, seconds=seconds)
            )
        return output

    def _keep_denial(self, text: str) -> None:
        """Put a denial in the task's memory, which no compaction shortens."""
        if text not in self.memory.denials:
            self.memory = self.memory.model_copy(update={"denials": (*self.memory.denials, text)})

    def require_budget(self) -> None:
        context, task = self._context, self._context.task
        spent = 0.0
        if task.batch_cost_budget:
            spent = context.services.journal.query_now(tasks.batch_cost, task.batch)
        turns = self._checkpointer.latest.turn + self._calls // _CALLS_FOR_A_TURN
        if error := overspent(task, turns, context.activity.work.elapsed, spent):
            raise error

    def _require_open(self) -> None:
        if self._closed:
            raise SandtowerError("The task has ended.")
