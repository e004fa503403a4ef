"""A warden's end of a kernel: it passes blocks in, and knows which processes each one started."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.child import Child
from sandtower.sandbox.guest.layout import SECOND_INTERRUPT


class Cells:
    """Starts the kernel. All that any cell starts shares its group."""

    def __init__(self, script: str, folder: str, environment: dict[str, str]) -> None:
        self.answers: int | None
        self.answers, theirs = os.pipe()
        try:
            self.kernel = Child(script, folder, environment, gated=True, answers=theirs)
        finally:
            os.close(theirs)
        self._running = False
        self._earlier: set[int] = set()

    def begin(self, script: str, environment: dict[str, str]) -> list[int]:
        self._earlier, self._running = set(proc.own_group()), True
        self.kernel.send(f"{(script, environment)!a}\n".encode())
        return sorted(self._earlier)

    def answer(self) -> bytes:
        """What the kernel says at the end of a cell, or nothing if it has hung up."""
        assert self.answers is not None
        self._running = False
        if not (data := os.read(self.answers, 4096)):
            os.close(self.answers)
            self.answers = None
        return data

    def interrupt(self) -> None:
        if not self._running:
            return
        # `os.system` ignores SIGINT for as long as its command runs.
        ignored = int(proc.field(proc.status(self.kernel.pid), "SigIgn") or "0", 16)
        in_system = ignored >> (signal.SIGINT - 1) & 1 and self.started()
        os.kill(self.kernel.pid, SECOND_INTERRUPT if in_system else signal.SIGINT)

    def started(self) -> set[int]:
        """The live processes of the latest cell, without the workers of an earlier one's server."""
        earlier = self._earlier - {self.kernel.pid, os.getpid()}
        started = set()
        for pid, state in sorted(proc.own_group().items()):
            if int(proc.field(proc.status(pid), "PPid") or 0) in earlier:
                earlier.add(pid)
            elif pid not in self._earlier and state != "Z":
                started.add(pid)
        return started

    def others(self) -> list[int]:
        """The group's processes that are not the latest cell's: the kernel, and earlier cells'."""
        return sorted(set(proc.own_group()) - self.started())
