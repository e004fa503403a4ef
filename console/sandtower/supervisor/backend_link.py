"""The supervisor's one back end: choosing it, reaching it, and sharing its images."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from sandtower.core.errors import BackendUnavailable, SandtowerError
from sandtower.core.racing import Background
from sandtower.core.readings import Image
from sandtower.protocol.wire import Hello
from sandtower.sandbox.api import Backend, Target
from sandtower.sandbox.plugins import plugin


class BackendLink:
    """The first back end that a client names and that answers is the supervisor's for good."""

    def __init__(self, cache: Path, background: Background) -> None:
        self.backend: Backend | None = None
        self.name = ""
        self.error: str | None = None
        self.activity = ""  # the latest line of an image's build or pull
        self.offered = asyncio.Event()
        self._target: Target | None = None
        self._cache = cache
        self._background = background
        self._connecting = asyncio.Lock()
        self._images: dict[str | None, asyncio.Task[Image]] = {}

    def offer(self, hello: Hello) -> None:
        if self.backend is None and hello.backend:
            self.name, self._target = hello.backend, hello.target
            self.error = hello.target_error or self.error
            self.offered.set()
        elif self._target is None:
            self.error = hello.target_error or self.error

    async def backend_for(self, hello: Hello) -> Backend:
        """The back end, provided that it is the one which this client means, and answers."""
        if (meant := hello.target) is None:
            raise BackendUnavailable(hello.target_error or "No back end was named.")
        backend = await self._connect(meant)
        used = backend.target
        if (used.backend, used.identity) != (meant.backend, meant.identity):
            raise SandtowerError(
                f"This home's supervisor uses {used.backend.capitalize()} at {used.address}, not "
                f"{meant.address}. Run `sandtower shutdown` first, or set another SANDTOWER_HOME.",
                "engine",
            )
        backend.target = meant  # so that changed settings hold for later sandboxes
        return await self.reach()

    async def reach(self) -> Backend:
        """The back end, after checking that it answers now."""
        if self._target is None:
            raise BackendUnavailable(self.error or "No back end was named.")
        try:
            backend = await self._connect(self._target)
            await backend.ping()
        except SandtowerError as error:
            self.error = str(error)
            raise
        self.error = None
        return backend

    async def wait_until_it_answers(self) -> None:
        while True:
            try:
                await self.reach()
            except SandtowerError:
                await asyncio.sleep(1)
            else:
                return

    async def image(
        self, backend: Backend, name: str | None, environ: Mapping[str, str] = {}
    ) -> Image:
        """Tasks that want the same image at the same time share one build or pull."""
        if name not in self._images:
            self._images[name] = self._background.start(self._fetch(backend, name, environ))
        return await asyncio.shield(self._images[name])

    async def aclose(self) -> None:
        if self.backend:
            await self.backend.aclose()

    async def _fetch(self, backend: Backend, name: str | None, environ: Mapping[str, str]) -> Image:
        try:
            return await backend.image(name, self._report, environ)
        finally:
            del self._images[name]
            self.activity = ""

    def _report(self, line: str) -> None:
        self.activity = line

    async def _connect(self, target: Target) -> Backend:
        async with self._connecting:
            if self.backend is None:
                found = await asyncio.to_thread(plugin, target.backend)
                self.backend = await found.connect(target, self._cache)
                self.name, self._target = target.backend, target
            return self.backend
