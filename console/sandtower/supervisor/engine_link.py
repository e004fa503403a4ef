"""The supervisor's one Docker Engine: choosing it, reaching it, and waiting for its return."""

import asyncio
import os
from pathlib import Path

from sandtower.core.errors import EngineUnavailable, SandtowerError
from sandtower.core.racing import drop_error
from sandtower.core.readings import Image
from sandtower.core.spec import EngineAddress
from sandtower.protocol.wire import Hello
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image.ensure import ensure_image


class EngineLink:
    """The first engine that a client names and that answers is the supervisor's for good."""

    def __init__(self, cache: Path) -> None:
        self.engine: Engine | None = None
        self.error: str | None = None
        self.activity = ""
        self.offered = asyncio.Event()
        self._address: EngineAddress | None = None
        self._cache = cache
        self._connecting = asyncio.Lock()
        self._images: dict[str | None, asyncio.Task[Image]] = {}

    def offer(self, hello: Hello) -> None:
        if self.engine is None:
            self._address, self.error = hello.engine, hello.engine_error or self.error
            self.offered.set()

    async def engine_for(self, hello: Hello) -> Engine:
        """The engine, provided that it is the one which this client means."""
        if hello.engine is None:
            raise EngineUnavailable(hello.engine_error or "No Docker Engine was named.")
        engine = await self._connect(hello.engine)
        if _place(engine.address) != _place(hello.engine):
            raise SandtowerError(
                f"This home's supervisor uses the Docker Engine at {engine.address.host}, not "
                f"{hello.engine.host}. Run `sandtower shutdown` first, or set another "
                "SANDTOWER_HOME.",
                "engine",
            )
        return await self.reach()

    async def reach(self) -> Engine:
        """The engine, after checking that it answers now."""
        if self._address is None:
            raise EngineUnavailable(self.error or "No Docker Engine was named.")
        try:
            engine = await self._connect(self._address)
            await engine.ping()
        except SandtowerError as error:
            self.error = str(error)
            raise
        self.error = None
        return engine

    async def answers(self) -> bool:
        try:
            await self.reach()
        except SandtowerError:
            return False
        return True

    async def image(self, engine: Engine, name: str | None) -> Image:
        """Tasks that want the same image at the same time share one build or pull."""
        if name not in self._images:
            self._images[name] = asyncio.create_task(self._ensure(engine, name))
            self._images[name].add_done_callback(drop_error)
        return await asyncio.shield(self._images[name])

    async def _ensure(self, engine: Engine, name: str | None) -> Image:
        try:
            return await ensure_image(engine, name, self._cache, self._report)
        finally:
            del self._images[name]
            self.activity = ""

    def _report(self, line: str) -> None:
        self.activity = line

    async def _connect(self, address: EngineAddress) -> Engine:
        async with self._connecting:
            if self.engine is None:
                self.engine = await Engine.connect(address)
                self._address = address
            return self.engine


def _place(address: EngineAddress) -> str:
    scheme, _, rest = address.host.partition("://")
    return os.path.realpath(rest) if scheme == "unix" else address.host
