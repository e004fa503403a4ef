"""One sandbox holding a task's files, from its start in the background until it is gone."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn, Self

from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import drop_error, to_the_end
from sandtower.core.readings import Image
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.sandbox.api import Backend, Shell
from sandtower.sandbox.live import Sandbox
from sandtower.sandbox.opening import open_sandbox
from sandtower.supervisor.services import Services
from sandtower.workspace.fitting import Capacity
from sandtower.workspace.manifest import Entry
from sandtower.workspace.mirror import Mirror
from sandtower.workspace.store import Store, Stored
from sandtower.workspace.uploads import Upload, staged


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
        self._mirror: Mirror | None = None  # set once it is ready
        self.is_used = False  # by code or by a shell
        self._code_ran = False  # since the files were last saved, whole and at rest
        self._shell_opened = False  # which may change them at any time

    @classmethod
    def throwaway(cls, services: Services, backend: Backend, image: Image, task: Task) -> Self:
        """One in which nothing lasts or leaks: it has no variables and no writable mount."""
        mounts = tuple(m.model_copy(update={"writable": False}) for m in task.spec.sandbox.mounts)
        sandbox = task.spec.sandbox.model_copy(update={"mounts": mounts})
        copy = task.model_copy(update={"spec": task.spec.model_copy(update={"sandbox": sandbox})})
        return cls(services, backend, image, lambda: copy, Credentials())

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

    @property
    def is_starting(self) -> bool:
        return self._holding is not None and not self._opened.done()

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
        self.is_used = self._code_ran = True

    def note_saved(self, files: CapturedFiles) -> None:
        self._code_ran = not files.at_rest or bool(files.stored.losses)

    async def open_shell(self, term: str | None) -> Shell:
        sandbox = await self.ready()
        self.is_used = self._shell_opened = True
        return await sandbox.open_shell(term)

    async def capture(self, store: Store, saved: str, last: bool = False) -> CapturedFiles:
        """Store the files as they are now, unless they must still be those of `saved`.

        `store` is made to keep them. For the `last` time, the task's processes are ended first.
        """
        if not (self.is_used if last else self.files_may_differ):
            return CapturedFiles(Stored(saved), at_rest=True)
        sandbox = await self.ready()
        quiet = await sandbox.quiet()
        if quiet.empty and store.is_empty(saved) and (quiet.still or not last):
            return CapturedFiles(Stored(saved), quiet.still)
        assert self._mirror
        stored = await self._mirror.update(Capacity.of(self._task().spec), last)
        store.keep(stored.snapshot)
        return CapturedFiles(stored, quiet.still or last)

    async def put_files(self, upload: Upload, saved: str) -> None:
        """The upload's contents are in the store. `saved` is as for `capture`."""
        sandbox, capacity = await self.ready(), Capacity.of(self._task().spec)
        if upload.remove:
            self.note_code_runs()
            await sandbox.run(upload.removal, Stopwatch(60), apart=True)
        with self._services.store.holding() as store:
            snapshot = (await self.capture(store, saved)).stored.snapshot
            present = await asyncio.to_thread(store.entries, snapshot)
            if entries := await asyncio.to_thread(upload.laid_on, present, capacity):
                self.note_code_runs()
                await to_the_end(_write(sandbox, entries, store))

    async def _hold(self) -> None:
        """Open the sandbox, and keep it open until this is cancelled."""
        task, store = self._task(), self._services.store
        try:
            async with open_sandbox(
                self._backend,
                task.spec.sandbox,
                self._image,
                task=task.id,
                owners=self._services.home.owners,
                secrets=self._credentials.secrets_of(task.spec.sandbox),
                limits=task.spec.limits,
            ) as sandbox:
                if not store.is_empty(task.snapshot):
                    await sandbox.put_archive(store.archive(task.snapshot))
                if self._prepare:
                    await self._prepare(sandbox)
                if not self._opened.done():
                    self.sandbox, self._mirror = sandbox, Mirror(store, sandbox, task.snapshot)
                    self._opened.set_result(sandbox)
                    with contextlib.closing(self._mirror):
                        if task.spec.sandbox.kernel and not store.is_empty(task.snapshot):
                            # The first scan reads every file, so it goes on beside the first block.
                            with contextlib.suppress(SandtowerError):
                                await self._mirror.update(Capacity.of(task.spec))
                        await asyncio.Event().wait()
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._opened.done():
            self._opened.set_exception(error)


async def _write(sandbox: Sandbox, entries: list[Entry], store: Store) -> None:
    unpacked, move = staged(entries)
    await sandbox.put_archive(store.archive_of(unpacked))
    if move and (moved := await sandbox.run(move, Stopwatch(60), apart=True)).outcome != "ok":
        raise SandtowerError(one_line(moved.output.strip().rpartition("\n")[2] or moved.outcome))
