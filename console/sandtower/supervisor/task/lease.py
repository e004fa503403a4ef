"""One sandbox holding a task's files, from its start in the background until it is gone."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn, Self

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import drop_error
from sandtower.core.readings import Image
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.sandbox.api import Backend, Shell
from sandtower.sandbox.live import Sandbox
from sandtower.sandbox.opening import open_sandbox
from sandtower.supervisor.services import Services
from sandtower.workspace.store import Store, Stored

_READS = 3  # a back end may cut an archive short when a file shrinks while it is read


class CapturedFiles(NamedTuple):
    """A snapshot that was taken of a running sandbox."""

    stored: Stored
    at_rest: bool  # nothing was running that could have changed them since


class SandboxLease:
    """A sandbox with a task's files in it, for the length of an `async with`.

    It has no container until `start` or `ready` is called.
    `task` is asked only when the container starts, since its limits may change until then.
    `prepare` gets the sandbox before anyone else does.
    """

    def __init__(
        self,
        services: Services,
        backend: Backend,
        image: Image,
        task: Callable[[], Task],
        credentials: Credentials,
        prepare: Callable[[Sandbox], Awaitable[None]] | None = None,
    ) -> None:
        self.sandbox: Sandbox | None = None  # set while it is ready
        self._services = services
        self._backend = backend
        self._image = image
        self._task = task
        self._credentials = credentials
        self._prepare = prepare
        self._holding: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Sandbox] = asyncio.get_running_loop().create_future()
        self._opened.add_done_callback(drop_error)
        self._code_ran = False  # since the files were last saved at rest
        self._shell_opened = False  # which may change them at any time

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.sandbox = None
        self._fail(SandboxLost("The sandbox was closed before it was ready."))
        if self._holding:
            self._holding.cancel()
            await asyncio.wait([self._holding])

    @property
    def files_may_differ(self) -> bool:
        """Whether the sandbox's files may differ from those that were last saved."""
        return self._code_ran or self._shell_opened

    def start(self) -> None:
        if self._holding is None and not self._opened.done():
            self._holding = self._services.background.start(self._hold())

    async def ready(self) -> Sandbox:
        self.start()
        return await asyncio.shield(self._opened)

    async def settled(self) -> Sandbox | None:
        """The sandbox, after waiting for one that is starting. This starts none."""
        if self._holding:
            await asyncio.wait([self._opened])
        return self.sandbox

    async def lost(self) -> NoReturn:
        """Raises if the sandbox fails to start, or goes away."""
        sandbox = await asyncio.shield(self._opened)
        raise SandboxLost(await asyncio.shield(sandbox.lost))

    def note_code_runs(self) -> None:
        self._code_ran = True

    def note_saved(self, files: CapturedFiles) -> None:
        self._code_ran = not files.at_rest

    async def open_shell(self, term: str | None) -> Shell:
        sandbox = await self.ready()
        self._shell_opened = True
        return await sandbox.open_shell(term)

    async def capture(self, store: Store, last_saved: str) -> CapturedFiles:
        """Store the files as they are now, unless they must still be those of `last_saved`."""
        if not self.files_may_differ:
            return CapturedFiles(Stored(last_saved, []), at_rest=True)
        sandbox = await self.ready()
        quiet = await sandbox.quiet()
        if quiet.empty and store.is_empty(last_saved):
            return CapturedFiles(Stored(last_saved, []), quiet.still)
        return CapturedFiles(await self._read(sandbox, store), quiet.still)

    async def _read(self, sandbox: Sandbox, store: Store) -> Stored:
        spec = self._task().spec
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

    async def _hold(self) -> None:
        """Open the sandbox, and keep it open until this is cancelled."""
        task, store, given = self._task(), self._services.store, self._credentials.variables()
        try:
            async with open_sandbox(
                self._backend,
                task.spec.sandbox,
                self._image,
                task=task.id,
                owners=self._services.home.owners,
                secrets={name: given[name] for name in task.spec.sandbox.env if name in given},
                limits=task.spec.limits,
            ) as sandbox:
                if not store.is_empty(task.snapshot):
                    await sandbox.put_archive(store.archive(task.snapshot))
                if self._prepare:
                    await self._prepare(sandbox)
                if not self._opened.done():
                    self.sandbox = sandbox
                    self._opened.set_result(sandbox)
                    await asyncio.Event().wait()
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._opened.done():
            self._opened.set_exception(error)
