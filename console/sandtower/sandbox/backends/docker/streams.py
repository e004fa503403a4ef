"""The engine's long-lived streams, on the event loop and with no thread of their own."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Mapping

import docker.errors
import requests

from sandtower.core.units import KIB
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.runtime.frames import BadFrame, FrameParser

STDOUT = 1  # the kind of its frames

_CHUNK = 256 * KIB
_ANSWER_SECONDS = 60


class EngineStream:
    """A connection that an engine's endpoint has taken over. To a process, it is a Channel.

    The engine frames stdout and stderr as the programs in `guest` frame their messages.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._frames = FrameParser()
        self.complaint = b""  # the last of the process's stderr

    @classmethod
    async def open(
        cls, engine: Engine, method: str, path: str, body: Mapping[str, object] | None = None
    ) -> "EngineStream":
        """Refusals are raised as the SDK raises them."""
        dialer, content = engine.dialer, json.dumps(body).encode() if body else b""
        # HTTP/1.0, so that no answer comes in chunks.
        request = (
            f"{method} /v{engine.api.api_version}{path} HTTP/1.0\r\nHost: docker\r\n"
            "Connection: Upgrade\r\nUpgrade: tcp\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content)}\r\n\r\n"
        )
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                reader, writer = await asyncio.open_connection(
                    sock=await engine.call(dialer.dial),
                    ssl=dialer.tls,
                    server_hostname=dialer.hostname if dialer.tls else None,
                    limit=_CHUNK,
                )
                try:
                    writer.write(request.encode() + content)
                    await _expect_success(reader)
                except BaseException:
                    writer.transport.abort()
                    raise
        except docker.errors.APIError:
            raise
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            raise engine.unavailable(error) from error
        return cls(reader, writer)

    async def read_raw(self) -> bytes:
        # A full buffer is read without yielding, which a flood would turn into starvation.
        try:
            data = await self._reader.read(_CHUNK)
        except OSError:
            return b""
        if len(data) == _CHUNK:
            await asyncio.sleep(0)
        return data

    async def read_frames(self) -> list[tuple[int, bytes]]:
        """The next pieces of stdout and stderr, or none at the end."""
        with contextlib.suppress(BadFrame):
            while data := await self.read_raw():
                if frames := self._frames.feed(data):
                    return frames
        return []

    async def read(self) -> bytes:
        """The next bytes of stdout, or none at the end."""
        while frames := await self.read_frames():
            for kind, payload in frames:
                if kind != STDOUT:
                    self.complaint = (self.complaint + payload)[-KIB:]
            if output := b"".join(payload for kind, payload in frames if kind == STDOUT):
                return output
        return b""

    def send(self, data: bytes) -> None:
        """Write without waiting. What is sent after the end is dropped, and `read` tells why."""
        if not self._writer.is_closing():
            self._writer.write(data)

    async def write(self, data: bytes) -> None:
        self.send(data)
        with contextlib.suppress(OSError):
            await self._writer.drain()

    async def end_input(self) -> None:
        """Close the process's stdin, and go on reading."""
        self._writer.transport.set_write_buffer_limits(0)
        await self.write(b"")
        with contextlib.suppress(OSError):
            if self._writer.can_write_eof():
                self._writer.write_eof()
            elif connection := self._writer.get_extra_info("socket"):
                # asyncio cannot half-close TLS, but the engine takes TCP's word for it.
                connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._writer.transport.abort()


async def _expect_success(reader: asyncio.StreamReader) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    response = requests.Response()
    response.status_code = int(head[9:12])
    if response.status_code not in (101, 200):
        text = (await reader.read(4 * KIB)).decode(errors="replace")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            text = json.loads(text)["message"]
        raise docker.errors.APIError(text, response, text)
