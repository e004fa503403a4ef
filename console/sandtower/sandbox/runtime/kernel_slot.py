"""A sandbox's kernel: started ahead, given up, and started anew."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from sandtower.core.racing import Background
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.guest.layout import KERNEL
from sandtower.sandbox.runtime.block import NoRoom, take_warden
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.stopping import SandboxParts, stop_group
from sandtower.sandbox.runtime.wardens import WardenClient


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
