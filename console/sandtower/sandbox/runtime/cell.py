"""A sandbox's kernel, and one block as it runs in that."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.racing import Background, first_of, to_the_end
from sandtower.core.readings import Stack, StackFrame
from sandtower.sandbox.api import WORKSPACE, Paused
from sandtower.sandbox.guest.layout import KERNEL
from sandtower.sandbox.runtime.block import BlockRun, NoRoom, take_warden
from sandtower.sandbox.runtime.keeper import KeeperReading
from sandtower.sandbox.runtime.outcome import hit_process_limit
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.stopping import SandboxParts, stop_group
from sandtower.sandbox.runtime.wardens import WardenClient

# A cell is interrupted this many times, a second apart, before its kernel is given up.
_INTERRUPTS = 4


@dataclass
class Kernel:
    """One IPython process. `sources` has each cell that it was given, by the cell's file name."""

    warden: WardenClient
    pid: int = 0
    sources: dict[str, str] = field(default_factory=dict)


class KernelSlot:
    """Holds the present kernel, starts one when there is none, and knows when one was lost."""

    def __init__(self, parts: SandboxParts, background: Background) -> None:
        self.kernel: Kernel | None = None
        self._parts = parts
        self._background = background
        self._opening: asyncio.Task[None] | None = None
        self._loss_untold = False

    def prepare(self, environment: dict[str, str]) -> None:
        if self._opening is None:
            self._opening = self._background.start(self._open_ahead(environment))

    async def ready(self, environment: dict[str, str]) -> Kernel:
        """Its IPython may still be loading. Raises NoRoom."""
        self.prepare(environment)
        assert self._opening
        await asyncio.wait([self._opening])
        return self.kernel or await self._open(environment)

    async def clear_if_dead(self) -> None:
        if (kernel := self.kernel) and kernel.pid:
            program = kernel.warden.program
            alive = await self._parts.handle.if_awake(program.ask(bool, "is_alive"))
            if alive is False or program.ended.is_set():
                await self.clear()

    async def clear(self) -> None:
        """End the kernel, with all that its cells have started."""
        if kernel := self.kernel:
            await stop_group(self._parts, kernel.warden.group, kernel.warden)
            self.forget()

    def forget(self) -> None:
        if kernel := self.kernel:
            kernel.warden.close()
            self._loss_untold |= bool(kernel.sources)
            self.kernel = self._opening = None

    def take_loss(self) -> bool:
        """Whether variables have been lost since this was last asked."""
        lost, self._loss_untold = self._loss_untold, False
        return lost

    async def _open_ahead(self, environment: dict[str, str]) -> None:
        with contextlib.suppress(NoRoom):  # `ready` then tries afresh
            await self._open(environment)

    async def _open(self, environment: dict[str, str]) -> Kernel:
        self.kernel = kernel = Kernel(await take_warden(self._parts))
        order = (KERNEL, WORKSPACE, environment)
        try:
            kernel.pid = await kernel.warden.program.ask(int, "open_kernel", *order)
        except ProgramFailed as error:
            kernel.warden.close()
            self.kernel = None
            raise NoRoom(str(error)) from error
        return kernel


class CellRun(BlockRun):
    """Runs one block in the kernel. Stopping it spares the kernel, if the cell lets that be."""

    def __init__(
        self,
        parts: SandboxParts,
        code: Code,
        environment: dict[str, str],
        output: Output,
        slot: KernelSlot,
        script: str,
    ) -> None:
        super().__init__(parts, code, environment, output)
        self.script = script
        self._slot = slot

    async def run(self, clock: Stopwatch) -> Execution:
        execution = await super().run(clock)
        return execution.model_copy(update={"parsed": not self.warden or self.warden.parsed})

    async def stacks(self) -> list[Stack]:
        sources = self._slot.kernel.sources if self._slot.kernel else {}
        return [self._of_cells(stack, sources) for stack in await super().stacks()]

    def _of_cells(self, stack: Stack, sources: dict[str, str]) -> Stack:
        """Without IPython's calls beneath the cell's, and with the lines of earlier cells."""

        def with_source(frame: StackFrame) -> StackFrame:
            if frame.source or frame.file not in sources:
                return frame
            line = "".join(sources[frame.file].split("\n")[frame.line - 1 : frame.line])
            return frame.model_copy(update={"source": self._parts.masker.mask(line)[:400]})

        own = [number for number, frame in enumerate(stack.frames, 1) if frame.file in sources]
        frames = stack.frames[: own[-1]] if own else stack.frames
        return stack.model_copy(update={"frames": tuple(map(with_source, frames))})

    async def _start(self) -> WardenClient:
        try:
            return await self._send()
        except ProgramFailed:  # the kernel has ended since the last block
            self._let_go()
            self.warden = None
            await to_the_end(self._slot.clear())
            return await self._send()

    async def _send(self) -> WardenClient:
        kernel = await self._slot.ready(self._environment)
        warden, code = kernel.warden, self._code.code
        self._before = await self._parts.keeper.begin(warden.group, self.script, code)
        warden.listen(self._output)
        self.warden, kernel.sources[self.script] = warden, code
        order = (self.script, self._environment, self._output.limit)
        try:
            self.spared = await warden.program.ask(list[int], "cell", *order)
        except ProgramFailed:
            del kernel.sources[self.script]
            raise
        return warden

    def _let_go(self) -> None:
        if self.warden:
            self.warden.output = None

    async def _stop(self) -> None:
        if self.warden and not await self._stops_alone(self.warden):
            await super()._stop()
            self._slot.forget()

    async def _stops_alone(self, warden: WardenClient) -> bool:
        handle = self._parts.handle
        with contextlib.suppress(ProgramFailed, TimeoutError, Paused):
            async with handle.thawed(), asyncio.timeout(_INTERRUPTS):
                self._after = after = await first_of(handle.failure(), self._interrupt_cell(warden))
                # Only the kernel can collect its dead children, and they count as processes.
                crowded = self._before and hit_process_limit(self._before, after)
                return not crowded and set(after.survivors) <= {"Z"}
        return False

    async def _interrupt_cell(self, warden: WardenClient) -> KeeperReading:
        while True:
            await warden.program.ask(type(None), "interrupt")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(warden.finished(), 1)
                break
        self.spared = await warden.program.ask(list[int], "end_cell")
        return await self._parts.keeper.after(warden.group, self.spared)
