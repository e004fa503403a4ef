"""Runs inside the cluster's network, and carries connections from the machine to a port there.

Its arguments are that port and the path of a socket that takes one order for each connection.
Its stdin is a socket that is bound on the machine's loopback.
"""

import asyncio
import contextlib
import socket
import struct
import sys

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class _Forwarder:
    def __init__(self, listener: socket.socket, port: int) -> None:
        self._listener = listener
        self._port = port
        self._server: asyncio.Server | None = None
        self._open: set[asyncio.StreamWriter] = set()

    async def obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        orders = {b"accept": self._accept, b"refuse": self._refuse, b"cut": self._cut}
        await orders[(await reader.readline()).strip()]()
        writer.close()

    async def _accept(self) -> None:
        if not self._server:
            listener = self._listener.dup()
            self._server = await asyncio.start_server(self._serve, sock=listener, backlog=1024)

    async def _refuse(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
            self._listener.shutdown(socket.SHUT_RDWR)  # it stops listening, and keeps its port
        await self._cut()

    async def _cut(self) -> None:
        for near in self._open:
            _reset(near)

    async def _serve(self, reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        self._open.add(near)
        try:
            far_reader, far = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(_carry(reader, far), _carry(far_reader, near))
            far.close()
            near.close()
        except OSError:
            _reset(near)
        finally:
            self._open.discard(near)


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        _reset(writer)


def _reset(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        writer.transport.abort()


async def _main(port: str, orders: str) -> None:
    forwarder = _Forwarder(socket.socket(fileno=0), int(port))
    server = await asyncio.start_unix_server(forwarder.obey, orders)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
