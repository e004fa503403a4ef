"""Waits for one block or a kernel, runs it, carries its output, and ends its processes when told.

It shares the block's user and group, so the host trusts nothing that it says once the block runs.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import select
import time

from sandtower.sandbox.guest import proc, stacks
from sandtower.sandbox.guest.cells import Cells
from sandtower.sandbox.guest.child import Child
from sandtower.sandbox.guest.layout import CELL_END, NEWS
from sandtower.sandbox.guest.outlet import Outlet
from sandtower.sandbox.guest.wire import Requests, send, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FULL_PIPE = 1 << 20
_STOP_SECONDS = 5.0


class Warden:
    """Carries out the host's requests for one block."""

    def __init__(self) -> None:
        self.child: int | None = None
        self.output: int | None = None
        self.outlet = Outlet(0)
        self.cells: Cells | None = None
        self._warmed: Child | None = None

    def hello(self) -> dict[str, object]:
        return {"pid": os.getpid(), "status": proc.status("self")}

    def warm(self, script: str, folder: str, environment: dict[str, str]) -> None:
        """Start the interpreter now, which is most of what a short block costs."""
        self._cool()
        self._warmed = Child(script, folder, environment, gated=True)
        if not self._warmed.reaches_gate():
            self._cool()

    def start(self, script: str, folder: str, environment: dict[str, str], kept: int) -> None:
        self.outlet = Outlet(kept)
        child, order = self._warmed, (script, folder, environment)
        if not (child and child.order == order and child.release()):
            self._cool()
            child = Child(*order)
        self.child, self.output, self._warmed = child.pid, child.output, None

    def stop(self) -> None:
        self._cool()
        if self.child:
            proc.signal_all([-self.child], signal.SIGSTOP)
        self._end(_others)

    def open_kernel(self, script: str, folder: str, environment: dict[str, str]) -> int:
        self._cool()
        self.cells = Cells(script, folder, environment)
        self.child, self.output = self.cells.kernel.pid, self.cells.kernel.output
        return self.child

    def is_alive(self) -> bool:
        self.reap()
        return self.child is not None

    def cell(self, script: str, environment: dict[str, str], kept: int) -> list[int]:
        """Returns the processes that were there before it."""
        cells = self._live_cells()
        self.outlet = Outlet(kept)
        return cells.begin(script, environment)

    def interrupt(self) -> None:
        self._live_cells().interrupt()
        self.end_cell()

    def end_cell(self) -> list[int]:
        """End what the latest cell has started. Returns the processes that stay."""
        cells = self._live_cells()
        self._end(cells.started)
        return cells.others()

    def pass_on_answer(self) -> None:
        if self.cells and (answer := self.cells.answer()):
            self.carry()
            self.outlet.flush()
            send(CELL_END, answer)

    def stacks(self) -> dict[str, object]:
        return stacks.take()

    def waits(self) -> dict[int, str]:
        return {pid: proc.read(f"/proc/{pid}/wchan", 80) for pid in _others()}

    def signal(self, pid: int, name: str) -> None:
        os.kill(pid, getattr(signal, name))

    def carry(self, heard: bool = True) -> None:
        """Pass on all that is in the pipe."""
        if self.output is None:
            return
        try:
            data = os.read(self.output, _FULL_PIPE)
        except BlockingIOError:
            return
        if not data:
            os.close(self.output)
            self.output = None
        elif heard:
            self.outlet.write(data)

    def reap(self) -> None:
        if self.child is None:
            return
        ended, status = os.waitpid(self.child, os.WNOHANG)
        if ended:
            self.child = None
            self.carry()
            self.outlet.flush()
            killed = os.WIFSIGNALED(status)
            tell(NEWS, 128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status))

    def _live_cells(self) -> Cells:
        if not (self.cells and self.is_alive()):
            raise ValueError("the kernel has ended")
        return self.cells

    def _end(self, find: Callable[[], set[int]]) -> None:
        """Freeze the processes until they have stopped multiplying, then kill them."""
        deadline = time.monotonic() + _STOP_SECONDS
        frozen: set[int] = set()
        while (fresh := find() - frozen) and time.monotonic() < deadline:
            proc.signal_all(sorted(fresh, reverse=True), signal.SIGSTOP)
            frozen |= fresh
        while left := find():
            proc.signal_all(sorted(left), signal.SIGKILL)
            time.sleep(0.005)
            self.reap()
            if time.monotonic() > deadline:
                break
        self.carry()
        self.outlet.flush()

    def _cool(self) -> None:
        if self._warmed:
            self._warmed.discard()
            self._warmed = None


def _others() -> set[int]:
    return set(proc.own_group()) - {os.getpid()}


def main() -> None:
    proc.write_own("comm", "sandtower")
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    # Handled and not ignored, because the block would inherit that.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    warden = Warden()
    names = ("hello", "warm", "start", "stop", "stacks", "waits", "signal")
    for_kernel = ("open_kernel", "is_alive", "cell", "interrupt", "end_cell")
    requests = Requests({name: getattr(warden, name) for name in names + for_kernel})
    while True:
        answers = warden.cells.answers if warden.cells else None
        watched = [pipe for pipe in (0, woken, warden.output, answers) if pipe is not None]
        ready = select.select(watched, [], [], warden.outlet.patience())[0]
        if warden.output in ready:
            warden.carry()
        if answers in ready:
            warden.pass_on_answer()
        if warden.outlet.patience() == 0:
            warden.outlet.flush()
        if woken in ready:
            os.read(woken, 4096)
            warden.reap()
        if 0 in ready and not requests.serve():
            break
    if warden.child:
        warden.stop()
    # What the block left running must be able to go on printing.
    while warden.output is not None:
        select.select([warden.output], [], [])
        warden.carry(heard=False)
    os._exit(0)
