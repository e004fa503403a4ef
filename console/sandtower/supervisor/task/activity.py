"""What a task is doing now, and the clocks that stop while it is paused or has to wait."""

import asyncio
import contextlib
import math
from collections.abc import Iterator

from sandtower.core import events as ev
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.holdups import describe_holdup
from sandtower.core.readings import Holdup
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.core.verdicts import SandboxWait
from sandtower.protocol.pushes import LiveText
from sandtower.supervisor.broadcast import LIVE_TEXT_KEPT
from sandtower.supervisor.services import Services

_SLOW_TOOL = 1.0  # seconds after which the state names a tool that a block has called


class Activity:
    """Journals the task's state whenever what it does, or waits for, changes."""

    def __init__(self, services: Services, task: Task) -> None:
        self.work = Stopwatch(task.spec.budget.time_limit, task.worked)
        self.work.hold()  # until the task takes a slot
        self.quiet = Stopwatch(math.inf)  # since the step last produced anything
        # The running block or model call.
        self.step = Stopwatch(math.inf, followers=(self.work, self.quiet))
        self.awaits_sandbox: SandboxWait | None = None
        self.holdup: Holdup | None = None  # of its own sandbox, or of a throwaway one
        self._held_up = asyncio.Event()
        self.doing: ev.LiveState = "starting"
        self.text = ""  # the tail of what it has produced
        self.paused = False
        self.call_outdated = asyncio.Event()  # a model call that has yet to go must be made anew
        self.interrupted = asyncio.Event()  # drops the model call or host tool call under way
        self._agent: str | None = None
        self._reasoning = False
        self._paced = 0  # model calls that wait for their turn
        self._retrying = False
        self._awaits_answer = False
        self._detail = ""
        self._waiting: list[Request] = []
        self._may_go_on = asyncio.Event()
        self._may_go_on.set()
        self._services = services
        self._task = task.id

    def begin(self, state: ev.LiveState, detail: str = "", limit: float = math.inf) -> None:
        self.doing, self._detail = state, detail
        self.set_retrying(False)
        self.step.limit = limit
        self.step.restart()
        self.clear_text()
        self._tell()

    @property
    def paced(self) -> bool:
        return self._paced > 0

    def stream(self, agent: str | None, text: str, reasoning: bool = False) -> None:
        """A piece of output that starts with a carriage return replaces the unfinished line."""
        if not text:
            return
        fresh = (agent, reasoning) != (self._agent, self._reasoning) or not self.text
        if agent is None and text.startswith("\r"):
            finished = "" if fresh else self.text[: self.text.rfind("\n") + 1]
            text, fresh = finished + text[1:], True
        self._agent, self._reasoning = agent, reasoning
        self.text = (text if fresh else self.text + text)[-LIVE_TEXT_KEPT:]
        self.quiet.restart()
        self._services.broadcaster.stream(self._task, agent, text, reasoning, fresh)

    def clear_text(self) -> None:
        self.text = ""
        self.quiet.restart()

    def live_text(self) -> LiveText:
        return LiveText(
            task=self._task,
            agent=self._agent,
            text=self.text,
            reasoning=self._reasoning,
            fresh=True,
        )

    @contextlib.contextmanager
    def waiting(self, request: Request) -> Iterator[None]:
        self._waiting.append(request)
        try:
            with self.work.held(), self.step.held(), self.quiet.held():
                self._tell()
                yield
        finally:
            self._waiting.remove(request)
            # A running block goes on. After any other request, the next `begin` says what follows.
            if request.kind == "network" or request.block:
                with contextlib.suppress(SandtowerError):
                    self._tell()

    @contextlib.contextmanager
    def waiting_for_call(self) -> Iterator[None]:
        """While the running block's call of a host tool is open, which is the task's work."""
        self.step.charge(0)  # with one call after another, it would never be seen to expire
        with self.step.held(), self.quiet.held():
            yield

    @contextlib.contextmanager
    def running_tool(self, name: str) -> Iterator[None]:
        """Within a block. Quick calls leave the state alone, or it would fill the journal."""
        slow = asyncio.get_running_loop().call_later(_SLOW_TOOL, self._set_detail, f"tool {name}")
        try:
            yield
        finally:
            slow.cancel()
            self._set_detail("")

    @contextlib.contextmanager
    def waiting_for_answer(self) -> Iterator[None]:
        self._awaits_answer = True
        try:
            with self.work.held(), self.step.held(), self.quiet.held():
                self._tell()
                yield
        finally:
            self._awaits_answer = False
            with contextlib.suppress(SandtowerError):
                self._tell()

    @contextlib.contextmanager
    def waiting_for_program(self) -> Iterator[None]:
        """Between an outside program's calls, which is not the task's working time."""
        self.begin("thinking", "waiting for its program")
        with self.work.held():
            yield

    @contextlib.contextmanager
    def waiting_for_pace(self) -> Iterator[None]:
        self._paced += 1
        try:
            with self.work.held(), self.quiet.held():
                self._tell()
                yield
        finally:
            self._paced -= 1
            if self.doing == "thinking":
                self.step.restart()
            with contextlib.suppress(SandtowerError):
                self._tell()

    @contextlib.contextmanager
    def waiting_for_sandbox(self, need: SandboxWait) -> Iterator[None]:
        """The model has replied, so it is not what the task waits for."""
        self.awaits_sandbox = need
        try:
            yield
        finally:
            self.awaits_sandbox = None
            self.quiet.restart()

    def set_holdup(self, holdup: Holdup | None) -> None:
        before, self.holdup = self.holdup, holdup
        if holdup == before:
            return
        if holdup:
            self._held_up.set()
        else:
            self._held_up.clear()
        with contextlib.suppress(SandtowerError):
            if holdup and (before is None or before.kind != holdup.kind):
                text = f"A sandbox is {describe_holdup(holdup)}."
                self._services.ledger.emit(ev.Noted(task=self._task, text=text))
            self._tell()

    async def until_held_up(self) -> None:
        await self._held_up.wait()

    def set_retrying(self, retrying: bool) -> None:
        """From a model call's failure until its reply begins, the task waits and does not work."""
        if retrying and not self._retrying:
            self.work.take_back(self.step.elapsed)
            self.work.hold()
        elif self._retrying and not retrying:
            self.work.release()
            self.step.restart()
        self._retrying = retrying

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        """No step begins, though the clocks run. For as long as a pause is not yet certain."""
        self._may_go_on.clear()
        try:
            yield
        finally:
            if not self.paused:
                self._may_go_on.set()

    def set_paused(self, paused: bool, act: ev.Intervened) -> None:
        """Within `held_back`. Nothing changes unless it has been journalled."""
        self._services.ledger.emit(act, *self._state_change(paused))
        self.paused = paused
        self.call_outdated.set()
        for clock in (self.work, self.step, self.quiet):
            if paused:
                clock.hold()
            else:
                clock.release()
        if paused:  # its code cannot take an answer, and asks again afterwards
            self._services.approvals.withdraw_calls_of_block(self._task)

    async def unpaused(self) -> None:
        while not self._may_go_on.is_set():
            await self._may_go_on.wait()

    def warn(self, text: str) -> None:
        """Note a warning in the transcript, if the journal can take it."""
        with contextlib.suppress(SandtowerError):
            self._services.ledger.emit(ev.Noted(task=self._task, text=text, level="warning"))

    def _set_detail(self, detail: str) -> None:
        self._detail = detail
        with contextlib.suppress(SandtowerError):
            self._tell()

    def _tell(self) -> None:
        self._services.ledger.emit(*self._state_change(self.paused))

    def _state_change(self, paused: bool) -> list[ev.StateChanged]:
        """Empty if the journal already says what the task does."""
        state, detail = self.doing, self._detail
        if paused:
            state, detail = "paused", ""
        elif self._waiting:
            state, detail = "waiting", f"request {self._waiting[0].id}"
        elif self._awaits_answer:
            state, detail = "waiting", "question"
        elif self.holdup:
            detail = describe_holdup(self.holdup)
        elif self.paced and state == "thinking":
            detail = "waiting for the model's endpoint"
        task = self._services.ledger.live.get(self._task)
        if task is None or (task.state, task.detail) == (state, detail):
            return []
        return [ev.StateChanged(task=task.id, state=state, detail=detail)]
