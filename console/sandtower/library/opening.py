"""Everything that a started executor holds, taken in order and given back in reverse."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from aiofiles.tempfile import TemporaryDirectory

from sandtower.core import hosts
from sandtower.core.spec import TaskSpec
from sandtower.egress.gateway import Gateway
from sandtower.library.work_dir import WorkDir
from sandtower.sandbox.live import Sandbox
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.plugins import open_backend
from sandtower.settings.home import Home

_log = logging.getLogger("sandtower")


class _Allowlist:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns

    async def admit(self, host: str, port: int) -> str | None:
        return None if self.listed(host, port) else "It is not in allow_hosts."

    def listed(self, address: str, port: int) -> bool:
        return hosts.matches(self._patterns, address, port)

    def blocked(self, host: str, port: int, reason: str, not_public: bool) -> None:
        _log.info("Blocked %s: %s", hosts.join_host(host, port), reason)


@contextlib.asynccontextmanager
async def open_with_work_dir(
    spec: TaskSpec, folder: Path
) -> AsyncIterator[tuple[Sandbox, WorkDir]]:
    async with contextlib.AsyncExitStack() as stack:
        home = Home.find()
        await asyncio.to_thread(home.create)
        backend = await stack.enter_async_context(open_backend(os.environ, home.cache))
        scratch = await stack.enter_async_context(TemporaryDirectory(prefix="sandtower-"))
        opening = open_sandbox(
            backend,
            spec.sandbox,
            await backend.image(spec.sandbox.image, _log.info),
            task="library",
            owners=home.owners,
            secrets={name: os.environ.get(name, "") for name in spec.sandbox.env},
            limits=spec.limits,
        )
        sandbox = await stack.enter_async_context(opening)
        if spec.network.allow:
            gateway = Gateway(sandbox, _Allowlist(spec.network.allow), os.environ)
            await gateway.start()
            stack.push_async_callback(gateway.close)
        yield sandbox, WorkDir(folder, Path(scratch, "store"), sandbox, spec)
