"""One client as its commands see it, and how a command finds its handler."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.events import Intervened
from sandtower.core.state import Task
from sandtower.protocol.commands import Command, Selection
from sandtower.protocol.streams import ByteStream
from sandtower.protocol.wire import Hello
from sandtower.sandbox.api import Sandbox
from sandtower.supervisor.hub import Listener
from sandtower.supervisor.journal import tasks
from sandtower.supervisor.ledger import Ledger
from sandtower.supervisor.scheduler import Scheduler
from sandtower.supervisor.services import Services
from sandtower.supervisor.supervisor import Supervisor
from sandtower.supervisor.task.run import Run


@dataclass(eq=False)
class Session:
    supervisor: Supervisor
    hello: Hello
    listener: Listener
    gone: asyncio.Event = field(default_factory=asyncio.Event)
    streams: dict[int, ByteStream] = field(default_factory=dict)
    _holds: list[tuple[str, ExitStack]] = field(default_factory=list)

    def hold(self, snapshot: str, held: ExitStack) -> None:
        self._holds.append((snapshot, held))
        if self.gone.is_set():
            self.release(snapshot)

    def release(self, snapshot: str) -> None:
        for index, (name, held) in enumerate(self._holds):
            if name == snapshot:
                del self._holds[index]
                held.close()
                return

    def hang_up(self) -> None:
        self.gone.set()
        for stream in self.streams.values():
            stream.close()
        while self._holds:
            self._holds.pop()[1].close()

    @property
    def services(self) -> Services:
        return self.supervisor.services

    @property
    def ledger(self) -> Ledger:
        return self.supervisor.services.ledger

    @property
    def scheduler(self) -> Scheduler:
        return self.supervisor.scheduler

    def select(self, selection: Selection, destructive: bool = False) -> list[Task]:
        if selection == Selection():
            raise UsageError("Name a task, or give --batch or --state.")
        return tasks.select(self.services.journal.db, selection, destructive=destructive)

    def run_of(self, task: Task) -> Run | None:
        """The task's run, unless it has none or is on its way out."""
        run = self.scheduler.runs.get(task.id)
        return None if run is None or run.closing else run

    def sandbox_of(self, task: Task) -> Sandbox:
        run = self.run_of(task)
        if run is None or run.sandbox is None:
            raise SandtowerError(f"{task.label} has no sandbox now: it is {task.state}.")
        return run.sandbox

    def did(self, task: Task, action: str, text: str = "") -> Intervened:
        """The event that puts an operator's act in the transcript and the audit trail."""
        return Intervened(task=task.id, action=action, text=text, by=self.hello.by)


Handler = Callable[..., Awaitable[Any]]


def routes(*modules: ModuleType) -> dict[str, tuple[type[Command[Any]], Handler]]:
    """A handler is a function named `on_...`. Its `command` parameter's type names its command."""
    found = {}
    for module in modules:
        for name, handler in inspect.getmembers(module, inspect.iscoroutinefunction):
            if name.startswith("on_"):
                command = inspect.get_annotations(handler)["command"]
                found[command.__name__] = command, handler
    return found
