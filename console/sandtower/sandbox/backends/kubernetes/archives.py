"""Tar streams into and out of a pod's workspace. Only an exit code of 0 says that one was whole."""

import asyncio
import contextlib
import io
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import IO, TYPE_CHECKING, TypeVar

from sandtower.core.racing import drop_error
from sandtower.core.units import KIB
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.kubernetes.channels import PodChannel
from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.runtime import users

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")


async def put(link: PodLink, tar: Iterable[bytes]) -> None:
    pieces = iter(tar)
    with contextlib.closing(link.run(users.SCANNER, "archives", "unpack", WORKSPACE)) as channel:
        while not channel.ended.is_set():
            if (piece := await asyncio.to_thread(next, pieces, None)) is None:
                break
            await channel.write(piece)
        await channel.end_input()
        await link.result(channel, "unpack its files")


async def read(link: PodLink, threads: Executor, consume: Callable[[IO[bytes]], T]) -> T:
    loop = asyncio.get_running_loop()
    with contextlib.closing(link.run(users.SCANNER, "archives", "pack", WORKSPACE)) as channel:
        stream = io.BufferedReader(_Reader(link, channel, loop), 256 * KIB)
        consuming = loop.run_in_executor(threads, consume, stream)
        consuming.add_done_callback(drop_error)
        return await consuming


class _Reader(io.RawIOBase):
    """For a worker thread. It raises where a stream that was cut would only end."""

    def __init__(self, link: PodLink, channel: PodChannel, loop: asyncio.AbstractEventLoop) -> None:
        self._link = link
        self._channel = channel
        self._loop = loop
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._left:
            self._left = memoryview(
                asyncio.run_coroutine_threadsafe(self._next(), self._loop).result()
            )
        room = memoryview(buffer)
        size = min(len(room), len(self._left))
        room[:size], self._left = self._left[:size], self._left[size:]
        return size

    async def _next(self) -> bytes:
        if not (data := await self._channel.read()):
            self._link.require_success(self._channel, "pack its files")
        return data
