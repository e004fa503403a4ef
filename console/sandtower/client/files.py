"""A task's files, read through the supervisor's socket."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self, TypeVar

from sandtower.client.connection import Connection, Disconnected
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import Picture
from sandtower.core.racing import to_the_end
from sandtower.core.readings import FileInfo
from sandtower.protocol import commands as cmd
from sandtower.protocol.streams import ByteStream
from sandtower.workspace.export import Export, Exported
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry, decode, parts_of, shown
from sandtower.workspace.results import ResultFiles

T = TypeVar("T")


class TaskFiles:
    """One snapshot of a task's result files. No prune takes it away until it is closed."""

    def __init__(self, connection: Connection, snapshot: str, results: ResultFiles) -> None:
        self.listing = results.listing()
        self.digests = results.digests()
        self.entries = results.chosen(())
        self._connection = connection
        self._snapshot = snapshot
        self._results = results

    @classmethod
    async def open(
        cls,
        connection: Connection,
        task: str,
        moment: Literal["now", "checkpoint", "inputs"] = "now",
        turn: int | None = None,
    ) -> Self:
        snapshot = await connection.call(cmd.HoldFiles(task=task, moment=moment, turn=turn))
        try:
            manifest = await read_blobs(connection, [snapshot])
            if parts := parts_of(manifest):
                manifest = await read_blobs(connection, parts)
            return await asyncio.to_thread(
                lambda: cls(connection, snapshot, ResultFiles(decode(manifest)))
            )
        except BaseException:
            await _release(connection, snapshot)
            raise

    def only(self, paths: Collection[str]) -> Self:
        """A view of just these entries and their folders. It lasts while this one is open."""
        folders = {folder for path in paths for folder in folders_above(path)}
        kept = [entry for entry in self.entries if entry.path in paths or entry.path in folders]
        return type(self)(self._connection, self._snapshot, ResultFiles(kept))

    def listing_of(self, paths: Sequence[str]) -> list[FileInfo]:
        """What `export` writes for these paths."""
        return self._results.listing(paths)

    def picture(self, file: FileInfo) -> Picture:
        return Picture(path=file.path, blob=self.digests[file.path], size=file.size)

    async def read(self, path: str, limit: int | None = None) -> bytes:
        """A file's bytes, or the first `limit` of them."""
        return await read_blobs(self._connection, [self._results.file(path).content], limit)

    async def export(
        self, to: Path, paths: Sequence[str] = (), overwrite: bool = False
    ) -> Exported:
        """Write all the files, or only the named files and folders, into `to`.

        Where a different file is in the way and `overwrite` is not set, both are kept.
        """
        entries = self._results.chosen(paths)
        files = [entry for entry in entries if entry.kind == "file"]
        return await self.receive(
            files, lambda chunks: Export(chunks, to, overwrite).write(entries)
        )

    async def receive(
        self, files: Sequence[Entry], take: Callable[[Callable[[Entry], Iterator[bytes]]], T]
    ) -> T:
        """Runs `take` in a thread, with a function that gives each file's bytes, in their order."""
        command = cmd.ReadBlobs(names=tuple(file.content for file in files))
        async with self._connection.stream(command) as (stream, reply):
            download = _Download(files, stream, reply)
            finishing = asyncio.ensure_future(asyncio.to_thread(take, download.chunks))
            try:
                return await asyncio.shield(finishing)
            except asyncio.CancelledError:
                # The thread then fails at its next piece, and removes the file that it had begun.
                reply.cancel()
                await to_the_end(asyncio.gather(finishing, return_exceptions=True))
                raise

    async def close(self) -> None:
        await _release(self._connection, self._snapshot)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Download:
    """Cuts one stream back into the files that it carries, for a thread that writes them."""

    def __init__(
        self, files: Sequence[Entry], stream: ByteStream, reply: asyncio.Future[None]
    ) -> None:
        self._coming = iter(files)
        self._stream = stream
        self._reply = reply
        self._loop = asyncio.get_running_loop()
        self._unread = memoryview(b"")

    def chunks(self, wanted: Entry) -> Iterator[bytes]:
        """Files must be asked for in their order. Those that are passed over are dropped."""
        for file in self._coming:
            digest = hashlib.sha256()
            for chunk in self._take(file.size):
                digest.update(chunk)
                if file is wanted:
                    yield chunk
            if digest.hexdigest() != file.content:
                while self._next_piece():
                    pass  # until the supervisor's own error, which says what is damaged
                raise SandtowerError(f"{shown(file.path)} arrived damaged. Try again.", "store")
            if file is wanted:
                return

    def _take(self, size: int) -> Iterator[bytes]:
        while size and (unread := self._unread or memoryview(self._next_piece())):
            chunk, self._unread = unread[:size], unread[size:]
            size -= len(chunk)
            yield bytes(chunk)

    def _next_piece(self) -> bytes:
        reading = _next_bytes(self._stream, self._reply)
        return asyncio.run_coroutine_threadsafe(reading, self._loop).result()


async def _next_bytes(stream: ByteStream, reply: asyncio.Future[None]) -> bytes:
    """The next bytes of a stream of blobs, or none at its end. Raises if it was cut short."""
    if piece := await stream.read():
        return piece.data
    await reply
    return b""


async def read_blobs(connection: Connection, names: list[str], limit: int | None = None) -> bytes:
    """Their bytes, one straight after another, or the first `limit` of those."""
    data = bytearray()
    async with connection.stream(cmd.ReadBlobs(names=tuple(names))) as (stream, reply):
        while (limit is None or len(data) <= limit) and (more := await _next_bytes(stream, reply)):
            data += more
    return bytes(data[:limit])


async def _release(connection: Connection, snapshot: str) -> None:
    with contextlib.suppress(Disconnected):
        await connection.call(cmd.ReleaseFiles(snapshot=snapshot))
