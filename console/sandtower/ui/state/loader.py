"""Loading what a pane shows, when its subject is selected."""

import asyncio
from functools import partial
from typing import Generic, Protocol, TypeVar

from textual.worker import Worker

from sandtower.client.connection import Disconnected
from sandtower.core.errors import SandtowerError
from sandtower.protocol.commands import Command
from sandtower.ui.state.link import SupervisorLink

S = TypeVar("S")
T = TypeVar("T")
H = TypeVar("H", bound="_Held")


class _Held(Protocol):
    async def close(self) -> None: ...


class Loader(Generic[S, T]):
    """Holds a value of type T for the selected subject of type S.

    It is in one of four states: without a subject, `loading`, failed with a `problem`, or loaded
    with a `value`, which may be empty.
    """

    def __init__(self, link: SupervisorLink, every: float | None = None) -> None:
        self.every = every  # the seconds between fetches, or None to fetch once
        self.subject: S | None = None
        self.value: T | None = None
        self.problem: str | None = None
        self.link = link
        self._job: Worker[None] | None = None
        self._epoch = 0

    async def fetch(self, subject: S) -> T:
        raise NotImplementedError

    @property
    def loading(self) -> bool:
        return self.subject is not None and self.value is None and self.problem is None

    def select(self, subject: S | None) -> None:
        """Start to load, unless that has been done for this subject on this connection."""
        if subject != self.subject:
            self.stop()
            self.subject = subject
            self.keep(None)
        if self._epoch != self.link.epoch:
            self.stop()
            self._epoch = self.link.epoch
        if subject is not None and self._job is None and self.link.connected:
            self._job = self.link.spawn(partial(self._load, subject))

    def stop(self) -> None:
        """Fetch nothing more until the next `select`. The value stays."""
        if self._job:
            self._job.cancel()
            self._job = None

    def reload(self) -> None:
        if self._job:
            self.stop()
            self.select(self.subject)

    def keep(self, value: T | None, problem: str | None = None) -> None:
        self.value, self.problem = value, problem

    async def _load(self, subject: S) -> None:
        while True:
            try:
                self.keep(await self.fetch(subject))
            except Disconnected:
                return  # The last picture stays until there is a new connection.
            except SandtowerError as error:
                self.keep(None, self.link.explain(error))
            self.link.changed(0)
            if self.every is None:
                return
            await asyncio.sleep(self.every)


class HoldingLoader(Loader[S, H]):
    """Its value holds snapshots, and is closed when it is replaced and no longer `in_use`."""

    def __init__(self, link: SupervisorLink) -> None:
        super().__init__(link)
        self.in_use = asyncio.Lock()

    def keep(self, value: H | None, problem: str | None = None) -> None:
        if self.value:
            self.link.spawn(partial(self._close, self.value))
        super().keep(value, problem)

    async def _close(self, held: H) -> None:
        async with self.in_use:
            await held.close()


class ReplyLoader(Loader[Command[T], T]):
    """Holds the supervisor's reply to the selected command."""

    async def fetch(self, subject: Command[T]) -> T:
        return await self.link.call(subject)
