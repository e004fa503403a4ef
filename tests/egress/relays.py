"""A relay that says whatever a test wants, as a subverted one could."""

import asyncio
import contextlib

import pytest

from sandtower.egress import frames
from sandtower.egress.frames import Decoder, encode
from sandtower.egress.link import RelayLink

READY = encode(frames.READY, 0, 3128)
OPEN = encode(frames.OPEN, 1)


class ScriptedRelay:
    """Sends these chunks, and then ends or falls silent."""

    def __init__(self, chunks, *, ends=True, listens=True):
        self.chunks = iter(chunks)
        self.ends, self.listens = ends, listens
        self.heard = []
        self.closed = False
        self._decoder = Decoder()
        self._ended = asyncio.Event()

    async def read(self):
        chunk = next(self.chunks, b"")
        if not chunk and not self.ends:
            await self._ended.wait()
        return chunk

    def end(self):
        self._ended.set()

    async def write(self, data):
        if not self.listens:
            await asyncio.Future()
        self.heard += self._decoder.feed(data)

    def close(self):
        self.closed = True


@contextlib.asynccontextmanager
async def linked(relay, serve):
    running = asyncio.create_task(RelayLink(relay, serve).run())
    yield
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
