"""Everything that a started executor holds, taken in order and given back in reverse."""

import contextlib
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from sandtower.core import hosts
from sandtower.core.spec import TaskSpec
from sandtower.egress.gateway import Gateway
from sandtower.library.work_dir import WorkDir
from sandtower.sandbox.api import Sandbox
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.sandbox.backends.docker.container import start_sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image.ensure import ensure_image
from sandtower.sandbox.owner import Owner
from sandtower.settings.home import Home

_log = logging.getLogger("sandtower")


class _Allowlist:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns

    async def admit(self, host: str, port: int) -> str | None:
        return None if self.listed(host, port) else "It is not in allow_hosts."

    def listed(self, address: str, port: int) -> bool:
        return hosts.matches(self._patterns, address, port)

    def blocked(self, host: str, port: int, reason: str) -> None:
        _log.info("Blocked %s: %s", hosts.join_host(host, port), reason)


@contextlib.asynccontextmanager
async def lease(spec: TaskSpec, folder: Path) -> AsyncIterator[tuple[Sandbox, WorkDir]]:
    async with contextlib.AsyncExitStack() as stack:
        home = Home.find()
        home.create()
        engine = await Engine.connect(resolve_engine(os.environ))
        stack.callback(engine.close)
        image = await ensure_image(engine, spec.sandbox.image, home.cache, _log.info)
        owner = Owner.claim(home.owners)
        stack.callback(owner.release)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="sandtower-"))
        sandbox = await start_sandbox(
            engine,
            spec.sandbox,
            image,
            task="library",
            owner=owner,
            secrets={name: os.environ.get(name, "") for name in spec.sandbox.env},
            limits=spec.limits,
        )
        stack.push_async_callback(sandbox.close)
        if spec.network.allow:
            gateway = await Gateway.open(sandbox, _Allowlist(spec.network.allow), os.environ)
            stack.push_async_callback(gateway.close)
        yield sandbox, WorkDir(folder, Path(scratch, "store"), sandbox, spec)
