"""A running sandbox."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import IO, TypeVar

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandboxLost, SandtowerError, UsageError
from sandtower.core.masking import Masker
from sandtower.core.racing import abandon, to_the_end
from sandtower.core.readings import Image, Process, Receipt, Sample, Stack
from sandtower.core.spec import Language, Limits, SandboxSpec
from sandtower.sandbox.api import WORKSPACE, Channel, Quiet
from sandtower.sandbox.backends.docker import archives, hardening
from sandtower.sandbox.backends.docker.handle import Handle, Paused
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.backends.docker.verifier import Verifier
from sandtower.sandbox.runtime import inspection, programs, users
from sandtower.sandbox.runtime.block import BlockRun, NoRoom
from sandtower.sandbox.runtime.keeper import Entry, Keeper
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.sampling import Sampler
from sandtower.sandbox.runtime.stopping import Parts, make_room
from sandtower.sandbox.runtime.wardens import Wardens

T = TypeVar("T")

_SIGNAL_SECONDS = 30.0
_START_SECONDS = 120.0
_SIGNALS = ("HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "ALRM", "TERM", "CONT", "STOP")


class LiveSandbox:
    """Implements `api.Sandbox`, which documents its methods."""

    receipt: Receipt

    def __init__(
        self,
        handle: Handle,
        lifeline: Stream,
        spec: SandboxSpec,
        image: Image,
        secrets: Mapping[str, str],
        limits: Limits,
    ) -> None:
        self.name = handle.name
        self.environment: dict[str, str] = {}
        self.on_sample: Callable[[Sample], None] = lambda _: None
        self._handle = handle
        self._lifeline = lifeline
        self._secrets = dict(secrets)
        self._limits = limits
        self._sampler = Sampler(handle, lambda sample: self.on_sample(sample))
        self._keeper = Keeper(lifeline, self._sampler.hear)
        self._verifier = Verifier(handle, self._keeper, spec, image)
        self._wardens = Wardens(handle)
        self._parts = Parts(handle, self._keeper, self._wardens, Masker(secrets))
        self._block: BlockRun | None = None
        self._entries: list[Entry] = []
        self._services: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._running = asyncio.Lock()
        self._closing: asyncio.Task[None] | None = None
        self._tasks = [asyncio.create_task(self._hold_lifeline())]

    @property
    def lost(self) -> asyncio.Future[str]:
        return self._handle.lost

    @property
    def last_words(self) -> str:
        return self._keeper.program.last_words if self._lifeline.complaint else ""

    async def verify(self) -> None:
        async with asyncio.timeout(_START_SECONDS):
            await self._verifier.verify((await self._wardens.prepare()).status)
        self.receipt = self._verifier.receipt
        self._tasks.append(asyncio.create_task(self._sampler.watch()))
        if self._verifier.evidence.gvisor:
            self._tasks.append(asyncio.create_task(self._sampler.follow_engine()))

    async def run(
        self, code: Code, clock: Stopwatch, on_output: Callable[[str], None] | None = None
    ) -> Execution:
        async with self._running:
            self._handle.check()
            output = Output(self._limits.kept_output, Masker(self._secrets), on_output)
            self._block = BlockRun(self._parts, code, self._block_environment(), output)
            try:
                return await self._block.run(clock)
            except NoRoom as error:
                if result := await to_the_end(make_room(self._parts, self._verifier.spec)):
                    return result
                raise await self._unusable(str(error)) from error
            except ProgramFailed as error:
                raise await self._unusable(str(error)) from error
            finally:
                self._block = None

    def expect_block(self, language: Language) -> None:
        if self._closing:
            return
        if language == "python":
            self._wardens.warm(self._block_environment())
        else:
            self._wardens.prepare()

    def interrupt(self) -> bool:
        if self._block:
            self._block.interrupt()
        return self._block is not None

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        await self._handle.call(archives.put, self._handle.engine.api, self.name, tar)

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        return await self._handle.call(archives.read, self._handle.engine.api, self.name, consume)

    async def quiet(self) -> Quiet:
        keeper, ask = self._keeper, self._handle.if_awake
        entries = await ask(keeper.processes())
        roles = {inspection.role(entry, None, self._spare_group) for entry in entries or ()}
        return Quiet(
            still=roles == {"sandtower"}, empty=bool(await ask(keeper.is_empty(WORKSPACE)))
        )

    async def open_service(self, python_source: str) -> Channel:
        stream = await self._handle.execute("service", users.SERVICE)
        self._services.add(stream)
        programs.load(stream, python_source)
        return stream

    async def processes(self) -> list[Process]:
        # While the sandbox is paused, the last list is the best that can be had.
        self._entries = await self._handle.if_awake(self._keeper.processes()) or self._entries
        warden = self._block.warden if self._block else None
        running, waits = None, None
        if warden:
            running = warden.group
            waits = await self._handle.if_awake(warden.program.ask(dict[int, str], "waits"))
        masker, spare = self._parts.masker, self._spare_group
        return [inspection.describe(e, running, spare, waits or {}, masker) for e in self._entries]

    async def stacks(self) -> list[Stack]:
        self._handle.check()
        return await self._block.stacks() if self._block and not self._handle.paused else []

    async def signal(self, pid: int, name: str) -> None:
        name = name.upper().removeprefix("SIG")
        if name not in _SIGNALS:
            raise UsageError(f"{name!r} is not a signal to send. Use one of {', '.join(_SIGNALS)}.")
        if self._handle.paused:
            raise Paused
        found = next((process for process in await self.processes() if process.pid == pid), None)
        if found is None:
            raise SandtowerError(f"The sandbox has no process {pid}. It may have ended.")
        if found.role == "sandtower":
            raise UsageError(f"Process {pid} is Sandtower's own. Signal one of the task's.")
        try:
            async with asyncio.timeout(_SIGNAL_SECONDS):
                with contextlib.closing(await self._wardens.open()) as warden:
                    await warden.program.ask(type(None), "signal", pid, f"SIG{name}")
        except (ProgramFailed, TimeoutError) as error:
            reason = str(error) or "the sandbox did not answer"
            raise SandtowerError(f"Cannot signal process {pid}: {reason}.") from error

    async def pause(self) -> None:
        await self._handle.set_paused(True)

    async def unpause(self) -> None:
        await self._handle.set_paused(False)

    async def update(self, spec: SandboxSpec) -> None:
        await self._verifier.update(spec)
        await self.drift()

    async def drift(self) -> list[str]:
        changes = await self._verifier.drift()
        self.receipt = self._verifier.receipt
        return changes

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await to_the_end(self._closing)

    @property
    def _spare_group(self) -> int | None:
        return spare.group if (spare := self._wardens.spare) else None

    def _block_environment(self) -> dict[str, str]:
        return hardening.thread_counts(self._verifier.spec) | self._secrets | self.environment

    async def _close(self) -> None:
        self._handle.fail(SandboxLost("The sandbox was closed."), expected=True)
        for task in self._tasks:
            abandon(task)
        # The engine would wait for these streams before it lets the container go.
        self._wardens.close()
        for stream in self._services:
            stream.close()
        try:
            await self._handle.remove()
        finally:
            self._lifeline.close()

    async def _hold_lifeline(self) -> None:
        await asyncio.wait([self._keeper.program.ended])
        await self._handle.lifeline_broke()

    async def _unusable(self, words: str) -> SandboxLost:
        self._handle.check()
        if self._keeper.program.ended.done():
            await self._handle.failure()
        fault = SandboxLost(f"The sandbox can no longer run blocks: {words.rstrip('.')}.")
        self._handle.fail(fault)
        return fault
