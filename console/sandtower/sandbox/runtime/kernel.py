"""The interpreter whose Python blocks share one IPython session."""

import itertools

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.racing import Background, to_the_end
from sandtower.core.readings import Process
from sandtower.core.spec import Language
from sandtower.sandbox.guest.layout import SCRIPTS
from sandtower.sandbox.runtime.block import BlockRun
from sandtower.sandbox.runtime.cell import CellRun
from sandtower.sandbox.runtime.interpreter import ProcessPerBlock
from sandtower.sandbox.runtime.keeper import ProcessEntry
from sandtower.sandbox.runtime.kernel_slot import KernelSlot
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.stopping import SandboxParts
from sandtower.sandbox.runtime.verifier import Verifier


class SharedKernel(ProcessPerBlock):
    """Python blocks are cells of one kernel. Shell blocks still get a process each."""

    def __init__(self, parts: SandboxParts, verifier: Verifier, background: Background) -> None:
        super().__init__(parts, verifier)
        self._slot = KernelSlot(parts, background)
        self._numbers = itertools.count(1)

    def expect(self, language: Language, environment: dict[str, str]) -> None:
        if language == "python":
            self._slot.prepare(environment)
        else:
            super().expect(language, environment)

    async def describe(self, entries: list[ProcessEntry]) -> list[Process]:
        processes, kernel = await super().describe(entries), self._slot.kernel
        if kernel is None:
            return processes
        cell = self._block if isinstance(self._block, CellRun) and self._block.warden else None

        def corrected(process: Process) -> Process:
            if process.pid == kernel.pid:
                role = "block" if cell else "kernel"
                return process.model_copy(update={"role": role, "command": "IPython kernel"})
            if cell and process.role == "block" and process.pid in cell.spared:
                return process.model_copy(update={"role": "background"})
            return process

        return [corrected(process) for process in processes]

    async def _run_in_turn(
        self, code: Code, environment: dict[str, str], output: Output, clock: Stopwatch, apart: bool
    ) -> Execution:
        if code.language == "python" and not apart:
            script = f"{SCRIPTS}/cell-{next(self._numbers)}.py"
            block: BlockRun = CellRun(self._parts, code, environment, output, self._slot, script)
        else:
            block = BlockRun(self._parts, code, environment, output)
        execution = await self._run_block(block, clock)
        # Any block can end the kernel, as by taking the memory.
        await to_the_end(self._slot.clear_if_dead())
        if apart or not self._slot.take_loss():
            return execution
        kernel = self._slot.kernel
        when = "before" if kernel and kernel.sources else "during"
        return execution.model_copy(update={"variables_lost": when})
