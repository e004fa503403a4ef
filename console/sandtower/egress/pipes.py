"""Two-way byte streams, whether they lead into the sandbox or out to a host."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from sandtower.egress.frames import LARGEST_BODY
from sandtower.egress.traffic import Meter


class Pipe(Protocol):
    """`read` and `write` raise OSError once the connection is broken."""

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""

    async def write(self, data: bytes) -> None: ...

    def write_eof(self) -> None: ...

    def abort(self) -> None: ...


class SocketPipe:
    """A connection out of the supervisor."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.meter = Meter()
        self._reader = reader
        self._writer = writer
        # A write then returns only when the kernel has it all, so that `abort` loses nothing.
        if writer.can_write_eof():
            writer.transport.set_write_buffer_limits(0)

    async def read(self) -> bytes:
        data = await self._reader.read(LARGEST_BODY)
        self.meter.received += len(data)
        return data

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(data)
        self.meter.sent += len(data)
        await self._writer.drain()

    def write_eof(self) -> None:
        if self._writer.can_write_eof():
            self._writer.write_eof()

    def abort(self) -> None:
        self._writer.transport.abort()


async def copy(source: Pipe, sink: Pipe, first: bytes = b"") -> None:
    if first:
        await sink.write(first)
    while data := await source.read():
        await sink.write(data)
    sink.write_eof()


async def alongside(main: Coroutine[Any, Any, None], side: Coroutine[Any, Any, None]) -> None:
    """Run both until `main` ends or either fails."""
    first, second = asyncio.create_task(main), asyncio.create_task(side)
    try:
        await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
        if not first.done():
            second.result()
        await first
    finally:
        first.cancel()
        second.cancel()
        await asyncio.gather(first, second, return_exceptions=True)
