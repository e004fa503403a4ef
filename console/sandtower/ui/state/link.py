"""The console's link to the supervisor, and the fleet as seen through it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from textual.worker import Worker

from sandtower.client.connection import Connection, Disconnected
from sandtower.client.launch import NotRunning
from sandtower.client.view import Fleet
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Ended, Event
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText, Pulse, Push, Status, Vitals
from sandtower.settings.home import Home
from sandtower.ui.keymap import Keymap
from sandtower.ui.state.advice import Adviser
from sandtower.ui.state.summary import Summary

R = TypeVar("R")
Spawn = Callable[[Callable[[], Awaitable[None]]], Worker[None]]

_ENDED_KEPT = 500
_RETRY = 1.0
_SLICE = 0.005  # seconds of folding, after which keys get their turn


class SupervisorLink:
    """Stays attached, and folds what is pushed into `fleet`."""

    def __init__(
        self, home: Home, read_only: bool, changed: Callable[..., None], spawn: Spawn
    ) -> None:
        self.home, self.read_only = home, read_only
        self.changed, self.spawn = changed, spawn
        self.fleet: Fleet | None = None  # kept while disconnected, as the last that was known
        self.problem: str | None = None  # why there is no connection
        self.attached = asyncio.Event()  # set by the first connection
        self.epoch = 0  # rises with each connection
        self.revision = 0  # rises whenever the tasks or the requests may have changed
        self.listeners: list[Callable[[Push], None]] = []  # called before a push is folded
        self.adviser = Adviser(Keymap({}, read_only, self.backend_can))
        self._watched: dict[object, str] = {}
        self._connection: Connection | None = None
        self._start = asyncio.Event()
        self._summary = (-1, Summary())

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def tasks(self) -> dict[str, Task]:
        return self.fleet.tasks if self.fleet else {}

    @property
    def requests(self) -> dict[str, Request]:
        return self.fleet.requests if self.fleet and self.connected else {}

    @property
    def vitals(self) -> dict[str, Vitals]:
        return self.fleet.vitals if self.fleet else {}

    @property
    def summary(self) -> Summary:
        if self._summary[0] != self.revision:
            summary = Summary.of(self.tasks.values(), self.vitals, self._summary[1])
            self._summary = self.revision, summary
        return self._summary[1]

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise Disconnected
        return self._connection

    def backend_can(self, ability: str) -> bool:
        """A back end that is not known yet is taken to be able."""
        backend = self.fleet.status.backend if self.fleet else None
        return backend is None or ability in backend.abilities

    def can_resize(self, task_id: str) -> bool:
        """Whether a task's memory, CPUs and processes can change. Without a sandbox they can."""
        task = self.tasks.get(task_id)
        return task is None or task.ended or task.state == "queued" or self.backend_can("resize")

    async def call(self, command: cmd.Command[R]) -> R:
        return await self.connection.call(command)

    def explain(self, trouble: SandtowerError | str, about: Iterable[Task] = ()) -> str:
        """An error or a reply's problem, naming keys. `about` may add tasks of the history."""
        code = None if isinstance(trouble, str) else trouble.code
        return self.adviser.reword(str(trouble), code, (*about, *self.tasks.values()))

    def with_keys(self, event: Event) -> Event:
        """The event for a transcript, in which an ending's error names keys."""
        if not (isinstance(event, Ended) and event.error):
            return event
        tasks = [task] if (task := self.tasks.get(event.task)) else []
        error = self.adviser.reword(event.error, event.error_code, tasks)
        return event.model_copy(update={"error": error})

    async def watch(self, watcher: object, task: str | None) -> list[LiveText]:
        """Have a task's live text pushed, in place of the watcher's last. Returns what it has."""
        self._watched.pop(watcher, None)
        if task is not None:
            self._watched[watcher] = task
        so_far = await self.call(cmd.Watch(tasks=tuple(set(self._watched.values()))))
        return [text for text in so_far if text.task == task]

    def adopt(self, tasks: list[Task]) -> None:
        """Hold tasks that were found in the history."""
        for task in tasks:
            self.tasks.setdefault(task.id, task)
        self.revision += 1

    def start_supervisor(self) -> None:
        self.problem = None
        self._start.set()

    async def run(self) -> None:
        """Stay attached. A supervisor that has gone is waited for, and started only on request."""
        self._start.set()
        while True:
            start = self._start.is_set()
            self._start.clear()
            try:
                await self._follow_pushes(start)
            except Disconnected:
                self.problem = "The supervisor has gone, so nothing here is live."
            except NotRunning:
                pass
            except SandtowerError as error:
                self.problem = str(error)
            self.changed()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._start.wait(), _RETRY)

    async def _follow_pushes(self, start: bool) -> None:
        link = await Connection.open(
            self.home, via="console", start=start, read_only=self.read_only
        )
        try:
            self.fleet = Fleet(await link.call(cmd.Attach()), _ENDED_KEPT)
            self._connection, self.problem = link, None
            self._start.clear()
            self.attached.set()
            self.epoch += 1
            self.revision += 1
            self.changed()
            rested = time.monotonic()
            async for push in link.pushes():
                self._fold(self.fleet, push)
                if time.monotonic() - rested > _SLICE:
                    await asyncio.sleep(0)
                    rested = time.monotonic()
        finally:
            self._connection = None
            self.revision += 1
            await link.close()

    def _fold(self, fleet: Fleet, push: Push) -> None:
        for listener in self.listeners:
            listener(push)
        if isinstance(push, Pulse):
            if _stuck(push.vitals) != _stuck(fleet.vitals):
                self.revision += 1
        elif not isinstance(push, LiveText | Status):
            self.revision += 1
        fleet.apply(push)
        self.changed()


def _stuck(vitals: dict[str, Vitals]) -> set[str]:
    return {task for task, found in vitals.items() if found.stuck}
