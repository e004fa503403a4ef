"""The sandbox of an executor that is not supervised."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Sequence

from sandtower.core import hosts
from sandtower.core.blocks import Block, Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Receipt
from sandtower.core.spec import TaskSpec
from sandtower.core.text import one_line
from sandtower.egress.gateway import Gateway
from sandtower.library.autogen.results import as_block
from sandtower.sandbox.live import Sandbox
from sandtower.sandbox.opening import open_sandbox
from sandtower.settings.backend import open_home_backend
from sandtower.settings.home import Home
from sandtower.workspace.fitting import Capacity
from sandtower.workspace.manifest import Entry
from sandtower.workspace.mirror import Mirror
from sandtower.workspace.store import EMPTY_SNAPSHOT, Store
from sandtower.workspace.uploads import Upload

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


class OwnSandbox:
    """Implements `ExecutorSandbox` in this process, with no supervisor."""

    def __init__(self, sandbox: Sandbox, spec: TaskSpec, store: Store) -> None:
        self.store = store
        self.name = sandbox.name
        self._sandbox = sandbox
        self._spec = spec
        self._mirror = Mirror(store, sandbox, EMPTY_SNAPSHOT)

    @property
    def receipt(self) -> Receipt:
        return self._sandbox.receipt

    async def run(self, code: Code, apart: bool = False) -> Block:
        clock = Stopwatch(self._spec.budget.block_timeout)
        return as_block(code, await self._sandbox.run(code, clock, apart=apart), self._spec)

    async def upload(self, upload: Upload) -> None:
        if upload.remove:
            await self._sandbox.run(upload.removal, Stopwatch(60), apart=True)
        if upload.entries:
            await self._sandbox.put_archive(self.store.archive_of(upload.entries))

    async def entries(self, last: bool = False) -> tuple[list[Entry], list[str]]:
        stored = await self._mirror.update(Capacity.of(self._spec), last)
        return await asyncio.to_thread(self.store.entries, stored.snapshot), stored.warnings

    async def fetch(self, files: Sequence[Entry]) -> None:
        """The mirror has stored them all."""

    async def set_up(self, name: str, code: Code) -> None:
        """`name` is the argument that the code comes from."""
        block = await self.run(code, apart=True)
        if block.outcome != "ok":
            said = one_line(block.output[-300:], 300) or f"exit code {block.exit_code}"
            raise SandtowerError(f"SandboxExecutor's {name} failed: {said}", "setup")


@contextlib.asynccontextmanager
async def open_own_sandbox(spec: TaskSpec, store: Store) -> AsyncIterator[OwnSandbox]:
    async with contextlib.AsyncExitStack() as stack:
        home = Home.find()
        await asyncio.to_thread(home.create)
        backend = await stack.enter_async_context(open_home_backend(home))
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
        yield OwnSandbox(sandbox, spec, store)
