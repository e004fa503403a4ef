"""The terminal itself: its title, its bell, and lending it to another program."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import Any

from textual.app import App, SuspendNotSupported

from sandtower.core.errors import SandtowerError
from sandtower.core.text import one_line
from sandtower.ui.terminal.viewer import ImageViewer

_BELL_GAP = 2.0


class Terminal:
    """The terminal that the console runs in. Nothing may be painted while it is `lent`."""

    def __init__(self, app: App[Any]) -> None:
        self.lent = False
        self.title = ""
        self.viewer = ImageViewer()
        self._app = app
        self._rang = float("-inf")

    def set_title(self, title: str) -> None:
        """An empty title gives back the one from before."""
        driver = self._app._driver
        if title == self.title or self.lent or driver is None:
            return
        save = "" if self.title else "\x1b[22;2t"
        driver.write(f"{save}\x1b]2;{one_line(title)}\x07" + ("" if title else "\x1b[23;2t"))
        self.title = title

    def ring(self) -> None:
        if not self.lent and time.monotonic() - self._rang > _BELL_GAP:
            self._rang = time.monotonic()
            self._app.bell()

    async def lend(
        self, command: Sequence[str], environ: Mapping[str, str] | None = None, listen: bool = False
    ) -> tuple[int, str]:
        """Run a program on the terminal. Returns its status and, if asked, its last complaint."""
        try:
            with self._app.batch_update(), self._app.suspend():
                self.lent = True
                # Ctrl+C now reaches this process too. A handler, unlike SIG_IGN, is not inherited.
                before = signal.signal(signal.SIGINT, lambda *_: None)
                # Textual never takes the terminal back if an exception leaves this block.
                (result,) = await asyncio.gather(
                    _run(command, environ, listen), return_exceptions=True
                )
                signal.signal(signal.SIGINT, before)
        except SuspendNotSupported:
            raise SandtowerError("This needs a real terminal.") from None
        finally:
            self.lent = False
        if isinstance(result, BaseException):
            raise SandtowerError(f"Cannot run {command[0]}: {result}")
        return result


async def _run(
    command: Sequence[str], environ: Mapping[str, str] | None, listen: bool
) -> tuple[int, str]:
    errors = asyncio.subprocess.PIPE if listen else None
    process = await asyncio.create_subprocess_exec(*command, env=environ, stderr=errors)
    last = b""
    while process.stderr and (said := await process.stderr.read(4096)):
        last = said
        with contextlib.suppress(OSError):
            os.write(2, said)
    return await process.wait(), last.decode(errors="replace").strip()
