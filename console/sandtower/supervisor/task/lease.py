"""One sandbox holding a task's files, from its start in the background until it is gone."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import NoReturn

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import drop_error
from sandtower.core.readings import Image
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.sandbox.api import Sandbox
from sandtower.sandbox.backends.docker.container import start_sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.owner import Owner
from sandtower.supervisor.services import Services
from sandtower.workspace.store import Store, Stored

_READS = 3  # the engine cuts an archive short when a file shrinks while it is read


class Lease:
    def __init__(
        self,
        services: Services,
        engine: Engine,
        image: Image,
        task: Task,
        credentials: Credentials,
        prepare: Callable[[Sandbox], Awaitable[None]] | None = None,
    ) -> None:
        self.engine = engine
        self.sandbox: Sandbox | None = None  # set once it is ready
        self.touched = False  # whether its files may differ from the last checkpoint's
        self.visited = False  # by an operator's shell, which may change them at any time
        self._task = task
        self._ledger = services.ledger
        self._wanted = asyncio.Event()
        self._store = services.store
        # An owner for each sandbox: whatever a failed removal leaves is then a provable orphan.
        self._owner = Owner.claim(services.home.owners)
        self._started: Sandbox | None = None
        self._opening = asyncio.create_task(self._open(image, credentials, prepare))
        self._opening.add_done_callback(drop_error)

    def start(self) -> None:
        """Until this or `ready` is called, there is no container."""
        self._wanted.set()

    async def ready(self) -> Sandbox:
        self.start()
        return await self._opened()

    async def settle(self) -> None:
        """Wait for a sandbox that is starting, and start none."""
        if self._wanted.is_set():
            await asyncio.wait([self._opening])

    async def lost(self) -> NoReturn:
        """Raises if the sandbox fails to start, or goes away."""
        sandbox = await self._opened()
        raise SandboxLost(await asyncio.shield(sandbox.lost))

    async def snapshot(self, store: Store) -> Stored:
        sandbox, spec = await self.ready(), self._task.spec
        ingest = functools.partial(
            store.ingest, max_bytes=spec.sandbox.workspace, max_files=spec.limits.files
        )
        for _ in range(_READS - 1):
            try:
                return await sandbox.read_archive(ingest)
            except SandtowerError as error:
                if error.code != "archive":
                    raise
        return await sandbox.read_archive(ingest)

    async def close(self) -> None:
        self._opening.cancel()
        await asyncio.wait([self._opening])
        if self._started:
            await self._started.close()
        self._owner.release()

    async def _opened(self) -> Sandbox:
        await asyncio.wait([self._opening])
        if self._opening.cancelled():
            raise SandboxLost("The sandbox was closed before it was ready.")
        return self._opening.result()

    async def _open(
        self,
        image: Image,
        credentials: Credentials,
        prepare: Callable[[Sandbox], Awaitable[None]] | None,
    ) -> Sandbox:
        await self._wanted.wait()
        task = self._task = self._ledger.task(self._task.id)  # its limits may have changed by now
        given = credentials.variables()
        self._started = sandbox = await start_sandbox(
            self.engine,
            task.spec.sandbox,
            image,
            task=task.id,
            owner=self._owner,
            secrets={name: given[name] for name in task.spec.sandbox.env if name in given},
            limits=task.spec.limits,
        )
        if not self._store.is_empty(task.snapshot):
            await sandbox.put_archive(self._store.archive(task.snapshot))
        if prepare:
            await prepare(sandbox)
        self.sandbox = sandbox
        return sandbox
