"""Tar streams: read with suspicion, and written for a sandbox."""

import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, Self, cast

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.api import CODE_USER, WORKSPACE
from sandtower.workspace.blobs import CHUNK, Blobs
from sandtower.workspace.manifest import Entry

_LONGEST_HEADER = 16 * CHUNK
_TYPES = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}
_FAULTS = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError)


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            # Left alone, tarfile takes a cut or a damaged header for the end of the archive.
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error


class _Metered:
    """Stops tarfile from reading a header of any length into memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.allowed = _LONGEST_HEADER

    def read(self, size: int) -> bytes:
        if self.allowed < 0:
            raise tarfile.ReadError("a header is too long")
        data = self._stream.read(size)
        self.allowed -= len(data)
        return data


def read_tar(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Each member, with its data if it is a file. Raises unless the archive is whole."""
    metered = _Metered(stream)
    source = cast(IO[bytes], metered)
    try:
        with tarfile.open(
            fileobj=source, mode="r|", bufsize=CHUNK, tarinfo=_Member, encoding="utf-8"
        ) as tar:
            while member := tar.next():
                if member.size < 0:
                    raise tarfile.ReadError("a size is negative")
                metered.allowed = member.size + _LONGEST_HEADER
                yield member, _data(tar, member)
                tar.members.clear()  # type: ignore[attr-defined]
    except _FAULTS as error:
        raise _broken(error) from error


def _data(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        file = tar.extractfile(member)
        while file and (chunk := file.read(CHUNK)):
            yield chunk
    except _FAULTS as error:
        raise _broken(error) from error


def _broken(error: Exception) -> SandtowerError:
    return SandtowerError(
        f"The workspace's archive is cut off or damaged ({str(error)[:80]}). "
        "A file may have shrunk while it was read; try again.",
        "archive",
    )


def write_tar(entries: Iterable[Entry], blobs: Blobs) -> Iterator[bytes]:
    """Pieces of about a chunk or more, and never an empty one, which would end an HTTP body."""
    pending = bytearray()
    for piece in _pieces(entries, blobs):
        if len(pending) >= CHUNK:
            yield bytes(pending)
            pending.clear()
        pending += piece
    yield bytes(pending)


def _pieces(entries: Iterable[Entry], blobs: Blobs) -> Iterator[bytes]:
    for entry in entries:
        member = tarfile.TarInfo(entry.path)
        member.type, member.size = _TYPES[entry.kind], entry.size
        member.mode, member.mtime = entry.mode, entry.mtime
        member.uid = member.gid = CODE_USER
        if entry.kind == "link":
            member.linkname = _restorable_target(entry)
        yield member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
        if entry.kind == "file":
            yield from blobs.chunks(entry.content)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _restorable_target(link: Entry) -> str:
    """Docker refuses a whole archive for one link that climbs out, but takes an absolute one."""
    folder = posixpath.join(WORKSPACE, posixpath.dirname(link.path))
    if f"{posixpath.normpath(f'{folder}/{link.content}')}/".startswith(f"{WORKSPACE}/"):
        return link.content
    return posixpath.normpath(posixpath.join(folder, link.content))
