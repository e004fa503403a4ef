"""What a task is doing now, and the clocks that stop while it is paused or waits for a person."""

import asyncio
import contextlib
import math
from collections.abc import Iterator

from sandtower.core import events as ev
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.live import LiveText
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.supervisor.hub import LIVE_TEXT_KEPT
from sandtower.supervisor.services import Services


class Activity:
    def __init__(self, services: Services, task: Task) -> None:
        self.work = Stopwatch(task.spec.budget.time_limit, task.worked)
        self.step = Stopwatch(math.inf)  # the running block or model call
        self.quiet = Stopwatch(math.inf)  # since that last produced anything
        self.doing: ev.LiveState = "starting"
        self.text = ""  # the tail of what it has produced
        self.paused = False
        self._agent: str | None = None
        self._detail = ""
        self._waiting: list[Request] = []
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._services = services
        self._task = task.id

    def begin(self, state: ev.LiveState, detail: str = "", limit: float = math.inf) -> None:
        self.doing, self._detail = state, detail
        self.step.limit = limit
        self.step.restart()
        self.clear_text()
        self._tell()

    def stream(self, agent: str | None, text: str) -> None:
        if not text:
            return
        fresh = agent != self._agent or not self.text
        self._agent = agent
        self.text = (text if fresh else self.text + text)[-LIVE_TEXT_KEPT:]
        self.quiet.restart()
        self._services.hub.stream(self._task, agent, text, fresh)

    def clear_text(self) -> None:
        self.text = ""
        self.quiet.restart()

    def live_text(self) -> LiveText:
        return LiveText(task=self._task, agent=self._agent, text=self.text, fresh=True)

    @contextlib.contextmanager
    def waiting(self, request: Request) -> Iterator[None]:
        self._waiting.append(request)
        try:
            with self.work.held(), self.step.held(), self.quiet.held():
                self._tell()
                yield
        finally:
            self._waiting.remove(request)
            # After a block's or a tool's request, the next `begin` says what follows.
            if request.kind == "network":
                with contextlib.suppress(SandtowerError):
                    self._tell()

    def set_paused(self, paused: bool) -> None:
        if paused == self.paused:
            return
        self.paused = paused
        for clock in (self.work, self.step, self.quiet):
            (clock.hold if paused else clock.release)()
        (self._unpaused.clear if paused else self._unpaused.set)()
        self._tell()

    async def unpaused(self) -> None:
        while self.paused:
            await self._unpaused.wait()

    def _tell(self) -> None:
        state, detail = self.doing, self._detail
        if self.paused:
            state, detail = "paused", ""
        elif self._waiting:
            state, detail = "waiting", f"request {self._waiting[0].id}"
        task = self._services.ledger.live.get(self._task)
        if task and (task.state, task.detail) != (state, detail):
            self._services.ledger.emit(ev.StateChanged(task=task.id, state=state, detail=detail))
