"""One block, as it runs in a kernel."""

import asyncio
import contextlib

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.racing import first_of, to_the_end
from sandtower.core.readings import Stack, StackFrame
from sandtower.sandbox.api import Paused
from sandtower.sandbox.runtime.block import BlockRun
from sandtower.sandbox.runtime.keeper import KeeperReading
from sandtower.sandbox.runtime.kernel_slot import KernelSlot
from sandtower.sandbox.runtime.outcome import hit_process_limit
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.stopping import SandboxParts
from sandtower.sandbox.runtime.wardens import WardenClient

# A cell is interrupted this many times, a second apart, before its kernel is given up.
_INTERRUPTS = 4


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
            self._release_warden()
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

    def _release_warden(self) -> None:
        if self.warden:
            self.warden.output = None

    async def _stop(self) -> None:
        if self.warden and not await self._stop_cell_only(self.warden):
            await super()._stop()
            self._slot.forget()

    async def _stop_cell_only(self, warden: WardenClient) -> bool:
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
