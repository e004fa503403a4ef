"""A running sandbox, as the rest of Sandtower uses it. `opening.open_sandbox` makes one."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, NamedTuple, TypeVar

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandboxLost, SandtowerError, UsageError
from sandtower.core.masking import Masker
from sandtower.core.racing import Background, to_the_end
from sandtower.core.readings import Process, Receipt, Sample, Stack
from sandtower.core.signals import signal_name
from sandtower.core.spec import Language, Limits, SandboxSpec
from sandtower.core.tools import ToolSchema
from sandtower.sandbox.api import (
    WORKSPACE,
    Backend,
    Channel,
    Container,
    Metered,
    Paused,
    Role,
    Shell,
)
from sandtower.sandbox.runtime import programs, users
from sandtower.sandbox.runtime.environment import thread_counts
from sandtower.sandbox.runtime.handle import ContainerHandle
from sandtower.sandbox.runtime.interpreter import Interpreter, ProcessPerBlock
from sandtower.sandbox.runtime.keeper import KeeperClient, ProcessEntry
from sandtower.sandbox.runtime.kernel import SharedKernel
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.sampling import Sampler
from sandtower.sandbox.runtime.stopping import SandboxParts
from sandtower.sandbox.runtime.verifier import Verifier
from sandtower.sandbox.runtime.wardens import Wardens
from sandtower.sandbox.scanning import ScannerClient

T = TypeVar("T")

_SIGNAL_SECONDS = 30.0
_AMPLE_PIDS = 64
_START_SECONDS = 120.0
# No start-up file is read, since any block could have written it.
_SHELL = f"cd {WORKSPACE}; command -v bash >/dev/null && exec bash --norc --noprofile; exec sh"


class Quiet(NamedTuple):
    """Each is False where it cannot be told."""

    still: bool  # none of the task's processes is alive, so none can change a file
    empty: bool  # the workspace holds nothing


class Sandbox:
    """One verified container, on any back end. Methods raise SandboxLost or BackendUnavailable."""

    def __init__(
        self,
        backend: Backend,
        container: Container,
        spec: SandboxSpec,
        secrets: Mapping[str, str],
        limits: Limits,
    ) -> None:
        self.name = container.name
        self.environment: dict[str, str] = {}  # added to each later block's, such as a proxy
        self.masked = dict(secrets)  # in each later block's output, by their variables' names
        self.on_sample: Callable[[Sample], None] = lambda _: None  # about once a second
        self._backend = backend
        self._container = container
        self._secrets = dict(secrets)
        self._limits = limits
        self._background = Background()
        self._handle = ContainerHandle(container)
        self._sampler = Sampler(self._handle, lambda sample: self.on_sample(sample))
        self._keeper = KeeperClient(container.lifeline, self._sampler.hear)
        self._verifier = Verifier(self._handle, self._keeper, spec)
        self._wardens = Wardens(self._handle, self._background)
        parts = SandboxParts(self._handle, self._keeper, self._wardens, Masker(secrets))
        self._interpreter: Interpreter = (
            SharedKernel(parts, self._verifier, self._background)
            if spec.kernel
            else ProcessPerBlock(parts, self._verifier)
        )
        self._entries: list[ProcessEntry] = []
        self._streams: weakref.WeakSet[Channel | Shell] = weakref.WeakSet()
        self._listening = Background()  # to the lifeline, which outlasts all else
        self._closing: asyncio.Task[None] | None = None

    @property
    def receipt(self) -> Receipt:
        return self._verifier.receipt

    @property
    def lost(self) -> asyncio.Future[str]:
        """Resolves, with the cause, if the sandbox becomes unusable before `close`."""
        return self._handle.lost

    @property
    def last_words(self) -> str:
        """What the keeper said as it died, if anything."""
        return self._keeper.program.last_words if self._container.lifeline.complaint else ""

    async def start(self) -> None:
        kernel = self._verifier.spec.kernel
        self._keeper.start(self._listening, kernel)
        self._background.start(self._watch_lifeline())
        async with asyncio.timeout(_START_SECONDS):
            try:
                await self._verifier.verify((await self._wardens.open_first()).status)
            except ProgramFailed:
                if self._keeper.program.ended.is_set() and self._backend.info.grace:
                    await self._handle.failure()  # which is about to be known, and says more
                raise
        if kernel:  # IPython loads while the files are copied in
            self.expect_block("python")
        if not self._backend.info.grace:  # such a back end listens for silence itself
            self._background.start(self._sampler.watch_for_silence(self._backend))
        if isinstance(self._container, Metered) and (meter := self._container.meter()):
            self._background.start(self._sampler.follow(meter))

    async def run(
        self,
        code: Code,
        clock: Stopwatch,
        on_output: Callable[[str], None] | None = None,
        *,
        apart: bool = False,
    ) -> Execution:
        """Run one block until it ends or `clock` expires. Cancelling ends its processes.

        `apart` keeps Sandtower's own Python out of a kernel.
        """
        output = Output(self._limits.kept_output, Masker(self.masked), on_output)
        with self._sampler.timing(clock, lambda: self._verifier.spec.cpus):
            return await self._interpreter.run(
                code, self._block_environment(), output, clock, apart
            )

    def expect_block(self, language: Language) -> None:
        """Use a wait for a decision to get ready for the block. No code enters before `run`."""
        self._interpreter.expect(language, self._block_environment())

    def expect_many_blocks(self) -> None:
        """Get ready for each block while the one before runs, if processes are not scarce."""
        self._wardens.stay_ahead = self._verifier.spec.pids >= _AMPLE_PIDS

    def interrupt(self) -> bool:
        """Have the running block end as `interrupted`. False if none runs."""
        return self._interpreter.interrupt()

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        with self._handle.using() as container:
            await container.put_archive(tar)

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        """The whole workspace, with the sandbox held still. The scanner costs far less."""
        async with self._handle.frozen():
            with self._handle.using() as container:
                return await container.read_archive(consume)

    async def open_scanner(self) -> ScannerClient:
        return await ScannerClient.open(self._handle, self._background)

    async def quiet(self) -> Quiet:
        """Far cheaper than a first scan, which it can show to be needless."""
        entries = await self._handle.if_awake(self._keeper.processes())
        roles = {process.role for process in await self._interpreter.describe(entries or [])}
        empty = await self._handle.if_awake(self._keeper.is_empty(WORKSPACE))
        return Quiet(still=roles == {"sandtower"}, empty=bool(empty))

    async def open_service(self, python_source: str) -> Channel:
        """Run Sandtower's own Python beside the blocks, as a user that they cannot signal."""
        return await self._open_service(python_source, users.SERVICE)

    async def open_tool_service(self, python_source: str) -> Channel:
        """As `open_service`, for the one program that may listen at TOOLS_SOCKET.

        It finds `group_of(pid, group_id)` defined, whose result `is_running_block` takes.
        """
        lookup = programs.bundle(programs.guest_sources("layout", "proc"))
        source = f"{lookup}group_of = module.group\n{python_source}"
        return await self._open_service(source, users.TOOL_SERVICE)

    async def offer_tools(self, schemas: Sequence[ToolSchema] | None) -> None:
        """Give blocks the module `host_tools`. With None it has any name, for a copy's sake."""
        try:
            await self._keeper.store(programs.files_for_tools(schemas))
        except ProgramFailed as error:
            self._handle.check()
            raise SandboxLost(f"The sandbox could not be given its tools: {error}.") from error

    def is_running_block(self, group: int) -> bool:
        """Whether a process of this group, as the tool service saw it, is the running block's."""
        running = self._interpreter.running_group()
        # gVisor tells a listener its own group, so there any process passes while a block runs.
        return running is not None and group in (running, users.TOOL_SERVICE.group)

    async def open_shell(self, term: str | None) -> Shell:
        """A shell as the code's user: on a terminal of the kind `term`, or else on pipes."""
        environment = {**self.environment, "PS1": r"sandbox:$PWD\$ ", "HISTFILE": ""}
        if term is not None:
            environment["TERM"] = term
        with self._handle.using() as container:
            argv = ["sh", "-c", _SHELL]
            shell = await container.spawn_shell(argv, users.SHELL, environment, term is not None)
        self._streams.add(shell)
        return shell

    async def processes(self) -> list[Process]:
        # While the sandbox is paused, the last list is the best that can be had.
        self._entries = await self._handle.if_awake(self._keeper.processes()) or self._entries
        return await self._interpreter.describe(self._entries)

    async def stacks(self) -> list[Stack]:
        """Every thread of the running block's Python processes."""
        self._handle.check()
        return [] if self._handle.paused else await self._interpreter.stacks()

    async def signal(self, pid: int, name: str) -> None:
        name = signal_name(name)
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

    async def set_paused(self, paused: bool) -> None:
        await self._handle.set_paused(paused)

    async def update(self, spec: SandboxSpec) -> None:
        """Apply new memory, CPU and process limits, and refresh the receipt."""
        self._backend.validate(spec)
        await self._verifier.resize(spec)
        await self.drift()

    async def drift(self) -> list[str]:
        """A line for each setting that was changed from outside. Refreshes the receipt."""
        return await self._verifier.drift()

    async def cause_of_loss(self) -> SandboxLost:
        """Ask the back end what became of it. Only before `close`, which would look like a kill."""
        return await self._container.lost()

    async def close(self) -> None:
        """Remove the container and its workspace, and wait until they are gone. Never raises."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await to_the_end(self._closing)

    async def _open_service(self, python_source: str, role: Role) -> Channel:
        channel = await self._handle.spawn("service", role)
        self._streams.add(channel)
        programs.load(channel, python_source)
        return channel

    def _block_environment(self) -> dict[str, str]:
        return thread_counts(self._verifier.spec) | self._secrets | self.environment

    async def _close(self) -> None:
        self._handle.fail(SandboxLost("The sandbox was closed."), expected=True)
        async with self._listening:
            # A back end may wait for every stream to close before it lets the container go.
            for stream in self._streams:
                stream.close()
            await self._background.close()
            await self._container.remove()

    async def _watch_lifeline(self) -> None:
        await self._keeper.program.ended.wait()
        try:
            self._handle.fail(await self.cause_of_loss())
        except SandtowerError as error:
            self._handle.fail(error)
