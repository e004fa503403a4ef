"""Byte streams that share the socket with commands: a task's files, and shells."""

import asyncio
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, NoReturn

from sandtower.core.errors import SandtowerError
from sandtower.core.units import KIB
from sandtower.protocol.wire import Kind, frame

PIECE_SIZE = 256 * KIB
_PIECES_AHEAD = 8


class Lane(IntEnum):
    """What a piece of a stream carries."""

    DATA = 0  # an empty piece in this lane ends a shell's input
    ERRORS = 1  # a shell's stderr
    CONTROL = 2  # JSON, as the stream's command describes it


class Piece(NamedTuple):
    """Some bytes of one lane."""

    lane: Lane
    data: bytes


class StreamClosed(SandtowerError):
    """Nobody reads this stream any more."""

    code = "disconnected"

    def __init__(self) -> None:
        super().__init__("The other end has closed the stream.")


class ByteStream:
    """One end of the bytes that travel, in both directions, while a command is carried out.

    The reader confirms each piece as it takes it, and the writer stays only a few pieces ahead.
    So a slow reader slows its own stream, and nothing else on the socket.
    """

    def __init__(self, send: Callable[[bytes], None], call: int) -> None:
        self.closed = asyncio.Event()
        self._send = send
        self._call = call
        self._arrived: asyncio.Queue[Piece | None] = asyncio.Queue()
        self._room = asyncio.Semaphore(_PIECES_AHEAD)

    async def write(self, data: bytes, lane: Lane = Lane.DATA) -> None:
        for start in range(0, max(len(data), 1), PIECE_SIZE):
            await self._room.acquire()
            if self.closed.is_set():
                self._room.release()  # for the next writer, which must not wait either
                raise StreamClosed
            body = bytes([lane]) + data[start : start + PIECE_SIZE]
            self._send(frame(Kind.PIECE, body, self._call))

    async def read(self) -> Piece | None:
        """The next piece, or None once the stream is closed and all of it has been read."""
        piece = await self._arrived.get()
        if piece is None:
            self._arrived.put_nowait(None)
        elif not self.closed.is_set():
            self._send(frame(Kind.TAKEN, b"", self._call))
        return piece

    async def hung_up(self) -> NoReturn:
        """Raises once the stream is closed."""
        await self.closed.wait()
        raise StreamClosed

    def deliver(self, kind: int, body: bytes) -> None:
        """Take a frame that the other end has sent."""
        if kind == Kind.PIECE:
            self._arrived.put_nowait(Piece(Lane(body[0]), body[1:]))
        elif kind == Kind.TAKEN:
            self._room.release()
        else:
            self.close()

    def close(self) -> None:
        self.closed.set()
        self._arrived.put_nowait(None)
        self._room.release()
