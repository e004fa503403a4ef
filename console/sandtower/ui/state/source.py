"""What a pane asks the supervisor for, fetched only while the pane is drawn."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from sandtower.core.errors import SandtowerError
from sandtower.ui.state.session import Session

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Source:
    def __init__(self, session: Session, spawn: Spawn) -> None:
        self.pending = False  # nothing has come yet for this subject
        self.problem: str | None = None
        self.version = 0
        self._session = session
        self._spawn = spawn
        self._subject: object = None
        self._work: asyncio.Task[None] | None = None
        self._fetched = 0.0
        self._expired = False

    def want(
        self, subject: object, fetch: Callable[[], Awaitable[None]], every: float | None = None
    ) -> bool:
        """Fetch for a new subject or connection, and again `every` so often. True if it is new."""
        if not self._session.connected:
            return False
        subject = subject, self._session.epoch
        new = subject != self._subject
        if new:
            self._subject, self.pending, self.problem = subject, True, None
            self.version += 1
            if self._work:
                self._work.cancel()
        due = self._expired or (every is not None and time.monotonic() - self._fetched > every)
        if new or (due and self._work and self._work.done()):
            self._expired = False
            self._work = self._spawn(self._fetch(fetch))
        return new

    def expire(self) -> None:
        self._expired = True

    async def _fetch(self, fetch: Callable[[], Awaitable[None]]) -> None:
        try:
            await fetch()
            self.problem = None
        except SandtowerError as error:
            self.problem = str(error)
        self.pending, self._fetched = False, time.monotonic()
        self.version += 1
