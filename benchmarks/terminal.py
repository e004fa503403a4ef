"""A program on a pseudo-terminal, timed by what it paints."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import termios
import time
from collections.abc import Iterator

from sandtower.settings.home import Home

_ESCAPES = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")


class Terminal:
    def __init__(self, descriptor: int, process: subprocess.Popen[bytes], began: float) -> None:
        self.pid = process.pid
        self._descriptor = descriptor
        self._since = began
        self._painted = b""
        self._more = asyncio.Event()
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def press(self, key: str) -> None:
        self._painted, self._since = b"", time.perf_counter()
        os.write(self._descriptor, key.encode())

    async def shows(self, pattern: str) -> float:
        """Seconds from the start, or from the last key, until this is painted."""
        async with asyncio.timeout(60):
            while not re.search(pattern, _ESCAPES.sub(b"", self._painted).decode(errors="replace")):
                self._more.clear()
                await self._more.wait()
        return time.perf_counter() - self._since

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            self._painted = (self._painted + os.read(self._descriptor, 1 << 16))[-200_000:]
        self._more.set()


@contextlib.contextmanager
def python_on_terminal(*arguments: str, home: Home) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    environment = {**os.environ, "SANDTOWER_HOME": str(home.data), "TERM": "xterm-256color"}
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment,
        start_new_session=True,
    )
    try:
        yield Terminal(ours, process, began)
    finally:
        asyncio.get_running_loop().remove_reader(ours)
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def console(home: Home) -> contextlib.AbstractContextManager[Terminal]:
    return python_on_terminal("-m", "sandtower", home=home)
