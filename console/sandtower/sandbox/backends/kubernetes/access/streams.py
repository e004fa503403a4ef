"""The standard streams of a process in a pod, over one WebSocket."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Coroutine

import aiohttp

from sandtower.core.units import KIB

PROTOCOL = "v5.channel.k8s.io"

# The first byte of a message says which stream it belongs to.
_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", b"\1", b"\2", b"\3"
_PIECE = 64 * KIB
_GOODBYE_SECONDS = 1.0


class ExecStream:
    """An exec's stdin, stdout and stderr. Its end tells nothing, as a cut exec reports success.

    A cluster also drops what a slow reader has not yet taken when the process exits.

    `chores` holds its tasks for the server, which waits for them when it closes.
    """

    def __init__(
        self, websocket: aiohttp.ClientWebSocketResponse, chores: set[asyncio.Task[None]]
    ) -> None:
        self.complaint = b""  # the last of the process's stderr
        self._websocket = websocket
        self._socket = websocket.get_extra_info("socket")
        self._chores = chores
        self._loop = asyncio.get_running_loop()
        self._writing = asyncio.Lock()
        self._closed = False

    async def read(self) -> bytes:
        """The next of stdout, or nothing once the stream has ended, been cut or been closed."""
        while not self._closed:
            try:
                message = await self._websocket.receive()
            except (aiohttp.ClientError, OSError):  # The answer to a ping could not be sent.
                break
            if message.type is not aiohttp.WSMsgType.BINARY:
                break
            channel, data = message.data[:1], bytes(message.data[1:])
            if channel == _STDOUT and data:
                return data
            if channel == _STDERR:
                self.complaint = (self.complaint + data)[-KIB:]
            elif channel == _STATUS and (failure := _failure(data)):
                self.complaint = b"\n".join([*self.complaint.splitlines(), failure])[-KIB:]
        self.close()
        return b""

    async def write(self, data: bytes) -> None:
        """All of the data is sent even if the caller is cancelled, so no message is torn."""
        if not self._closed:
            await asyncio.shield(self._start(self._send(data)))

    def close(self) -> None:
        """This closes the process's stdin, and does not end the process."""
        if self._closed:
            return
        self._closed = True
        if self._writing.locked():
            self._cut()
        if not self._loop.is_closed():
            self._start(self._hang_up())

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def _send(self, data: bytes) -> None:
        async with self._writing:
            with contextlib.suppress(aiohttp.ClientError, OSError):
                for start in range(0, len(data), _PIECE):
                    if self._closed or self._websocket.closed:
                        return
                    await self._websocket.send_bytes(_STDIN + data[start : start + _PIECE])

    async def _hang_up(self) -> None:
        try:
            with contextlib.suppress(aiohttp.ClientError, OSError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._websocket.close()
        finally:
            self._cut()

    def _cut(self) -> None:
        """A polite close waits for a peer that may never read again."""
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


def _failure(data: bytes) -> bytes:
    try:
        status = json.loads(data)
        if status["status"] == "Success":
            return b""
        return str(status["message"]).encode(errors="replace")
    except (ValueError, LookupError, TypeError):
        return data
