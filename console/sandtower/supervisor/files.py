"""The store as the supervisor shares it: many writers, or one prune."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from sandtower.workspace.store import Store


class Files:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._writers = 0
        self._no_writers = asyncio.Event()
        self._no_writers.set()
        self._door = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def adding(self) -> AsyncIterator[Store]:
        """Hold this until the journal names what was added, or a prune would take it for waste."""
        async with self._door:
            self._writers += 1
            self._no_writers.clear()
        try:
            yield self.store
        finally:
            self._writers -= 1
            if not self._writers:
                self._no_writers.set()

    @contextlib.asynccontextmanager
    async def alone(self) -> AsyncIterator[Store]:
        async with self._door:
            await self._no_writers.wait()
            yield self.store
