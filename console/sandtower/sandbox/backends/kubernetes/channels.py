"""The host's end of one errand in a pod: a process's streams, and its exit code."""

import asyncio
import collections
from collections.abc import Callable

from sandtower.core.errors import SandboxLost
from sandtower.core.readings import TerminalSize
from sandtower.core.units import KIB
from sandtower.sandbox.api import ShellOutput
from sandtower.sandbox.backends.kubernetes.guest.names import (
    CLOSE,
    CREDIT,
    END_OF_INPUT,
    ERRORS,
    EXIT,
    INPUT,
    LARGEST_FRAME,
    RESIZE,
    WINDOW,
)


class PodChannel:
    """Implements `api.Channel`. `exit_code` is only ever one that the porter has sent."""

    def __init__(self, say: Callable[[int, bytes], None]) -> None:
        self.complaint = b""
        self.exit_code: int | None = None
        self.ended = asyncio.Event()  # nothing more will arrive, though some may be unread
        self._say = say
        self._unread: collections.deque[ShellOutput] = collections.deque()
        self._arrived = asyncio.Event()
        self._uncredited = 0
        self._unsent = bytearray()
        self._sent = asyncio.Event()
        self._credit = WINDOW

    def hear(self, kind: int, payload: bytes) -> None:
        if kind == CREDIT:
            self._credit += int(payload)
            self.send(b"")
        elif kind == EXIT:
            self.exit_code = int(payload)
            self.end()
        else:
            if kind == ERRORS:
                self.complaint = (self.complaint + payload)[-KIB:]
            self._unread.append(ShellOutput(payload, is_error=kind == ERRORS))
            self._arrived.set()

    def end(self) -> None:
        self._unsent.clear()
        for event in (self.ended, self._arrived, self._sent):
            event.set()

    async def read_both(self) -> list[ShellOutput]:
        """The next of stdout and stderr, or none at the end."""
        while not self._unread and not self.ended.is_set():
            self._arrived.clear()
            await self._arrived.wait()
        pieces = [self._unread.popleft()] if self._unread else []
        self._uncredited += sum(len(piece.data) for piece in pieces)
        if self._uncredited >= WINDOW // 4:
            self.tell(CREDIT, b"%d" % self._uncredited)
            self._uncredited = 0
        return pieces

    async def read(self) -> bytes:
        while pieces := await self.read_both():
            if not pieces[0].is_error:
                return pieces[0].data
        return b""

    def send(self, data: bytes) -> None:
        if self.ended.is_set():
            return
        self._unsent += data
        while size := min(len(self._unsent), self._credit, LARGEST_FRAME):
            self._say(INPUT, bytes(self._unsent[:size]))
            self._credit -= size
            del self._unsent[:size]
        if self._unsent:
            self._sent.clear()
        else:
            self._sent.set()

    async def write(self, data: bytes) -> None:
        self.send(data)
        await self._sent.wait()

    async def end_input(self) -> None:
        await self.write(b"")
        self.tell(END_OF_INPUT)

    def tell(self, kind: int, payload: bytes = b"") -> None:
        if not self.ended.is_set():
            self._say(kind, payload)

    def close(self) -> None:
        self.tell(CLOSE)
        self._unread.clear()
        self.end()


class PodShell:
    """Implements `api.Shell`."""

    def __init__(self, channel: PodChannel) -> None:
        self._channel = channel

    async def read(self) -> list[ShellOutput]:
        return await self._channel.read_both()

    async def write(self, data: bytes) -> None:
        await self._channel.write(data)

    async def end_input(self) -> None:
        await self._channel.end_input()

    async def resize(self, size: TerminalSize) -> None:
        rows, columns = (min(max(count, 0), 0xFFFF) for count in (size.rows, size.columns))
        self._channel.tell(RESIZE, b"%d %d" % (rows, columns))

    async def exit_status(self) -> int:
        if self._channel.exit_code is None:
            raise SandboxLost("The shell was closed, or lost with its sandbox.")
        return self._channel.exit_code

    def close(self) -> None:
        self._channel.close()
