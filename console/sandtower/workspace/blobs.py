"""Byte strings on disk, each named by its SHA-256."""

import contextlib
import errno
import hashlib
import itertools
import os
import re
import secrets
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from sandtower.core.errors import SandtowerError
from sandtower.workspace.holds import Hold, Holds
from sandtower.workspace.manifest import Entry

CHUNK = 64 * 1024

_NAME = re.compile(r"[0-9a-f]{64}")
_CHUNKS_HELD = 16
_FLUSHERS = 16


class Blob(NamedTuple):
    """One content in the store, named by its hash."""

    name: str
    size: int
    zeros: int  # bytes in whole chunks of zeros, which is how a sparse file's holes arrive


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Explain a failure to write on the host."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SandtowerError(
                f"The disk that holds {folder} is full. Free some space; `sandtower prune` helps.",
                "host_disk",
            ) from error
        raise SandtowerError(f"Cannot write to {folder}: {error.strerror}.", "host_disk") from error


class Blobs:
    """A folder of blobs. With a `hold`, whatever is written or relied on is entered in it."""

    def __init__(self, folder: Path, holds: Holds | None = None, hold: Hold | None = None) -> None:
        self.folder = folder
        self.holds = holds or Holds()
        self.hold = hold
        self.kept = folder / "blobs"
        self.staging = folder / "staging"

    def path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise SandtowerError(f"{name[:80]!r} does not name anything stored.", "store")
        return self.kept / name

    def size(self, name: str) -> int:
        """Zero for a blob that is not there."""
        try:
            return self.path(name).stat().st_size
        except OSError:
            return 0

    def claim(self, name: str) -> None:
        if self.hold:
            with self.holds.lock:
                self.hold.names.add(name)

    def has(self, blob: Blob) -> bool:
        self.claim(blob.name)
        return self.size(blob.name) == blob.size if blob.size else self.path(blob.name).exists()

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        """A blob's bytes. Raises after the last if they are not the bytes that were stored."""
        digest = hashlib.sha256()
        try:
            with self.path(name).open("rb") as file:
                while chunk := file.read(4 * CHUNK):
                    digest.update(chunk)
                    yield chunk
        except OSError as error:
            raise self._unusable(name, f"cannot be read ({error.strerror})") from error
        if digest.hexdigest() != name:
            raise self._unusable(name, "is damaged")

    def content(self, file: Entry) -> Iterator[bytes]:
        return self.chunks(file.content)

    def collect(self, keep: set[str], holds: Iterable[Hold]) -> int:
        freed = 0
        with writing(self.folder):
            for path in itertools.chain(self.kept.glob("*"), self.staging.glob("*")):
                if path.name not in keep:
                    with contextlib.suppress(FileNotFoundError):
                        freed += self._delete_unless_held(path, holds)
        return freed

    def _delete_unless_held(self, path: Path, holds: Iterable[Hold]) -> int:
        # Freeing a large file is slow. While it is open, that waits until the lock is let go.
        with path.open("rb") as file:
            with self.holds.lock:
                if any(path.name in hold.names for hold in holds):
                    return 0
                path.unlink()
            return os.fstat(file.fileno()).st_size

    @contextlib.contextmanager
    def batch(self) -> Iterator["Batch"]:
        with writing(self.folder):
            for folder in (self.folder, self.kept, self.staging):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    _flush(folder.parent)
        batch = Batch(self)
        try:
            yield batch
        finally:
            batch.discard()

    def _unusable(self, name: str, problem: str) -> SandtowerError:
        return SandtowerError(
            f"The stored file {name[:12]} in {self.folder} {problem}. "
            "Restore that folder from a backup, or run the task again.",
            "store",
        )


class Batch:
    """New blobs, which take their names only once they are whole and on the disk."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._staged: dict[str, Path] = {}

    def add(self, chunks: Iterable[bytes]) -> Blob:
        """Errors of the source pass through as they are."""
        rest = iter(chunks)
        head = list(itertools.islice(rest, _CHUNKS_HELD))
        if len(head) < _CHUNKS_HELD:
            # A small file that is known already costs no write at all.
            data = b"".join(head)
            zeros = sum(len(chunk) for chunk in head if _is_hole(chunk))
            if self._knows(blob := Blob(hashlib.sha256(data).hexdigest(), len(data), zeros)):
                return blob
        path = self._blobs.staging / secrets.token_hex(16)
        self._blobs.claim(path.name)
        try:
            blob = self._write(path, itertools.chain(head, rest))
            if not self._knows(blob):
                self._staged[blob.name] = path
                return blob
        except BaseException:
            _remove(path)
            raise
        _remove(path)
        return blob

    def commit(self, names: Iterable[str]) -> None:
        """Keep these of the added blobs, durably."""
        new = self._staged.keys() & set(names)
        with writing(self._blobs.folder):
            # Flushes that wait together share the file system's commits.
            with ThreadPoolExecutor(_FLUSHERS, "flush") as pool:
                paths = [self._staged[name] for name in new]
                shares = [paths[n::_FLUSHERS] for n in range(min(len(paths), _FLUSHERS))]
                list(pool.map(lambda share: _flush(*share), shares))
            for name in new:
                self._staged[name].replace(self._blobs.path(name))
                del self._staged[name]
            # Also with nothing new: another thread may have named a shared blob just now.
            _flush(self._blobs.kept)

    def discard(self) -> None:
        while self._staged:
            _remove(self._staged.popitem()[1])

    def _knows(self, blob: Blob) -> bool:
        return blob.name in self._staged or self._blobs.has(blob)

    def _write(self, path: Path, chunks: Iterable[bytes]) -> Blob:
        digest, size, zeros = hashlib.sha256(), 0, 0
        with writing(self._blobs.folder):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            for chunk in chunks:
                digest.update(chunk)
                if _is_hole(chunk):
                    zeros += len(chunk)
                else:
                    with writing(self._blobs.folder):
                        _write_at(descriptor, chunk, size)
                size += len(chunk)
            if zeros:
                with writing(self._blobs.folder):
                    os.ftruncate(descriptor, size)
        finally:
            os.close(descriptor)
        return Blob(digest.hexdigest(), size, zeros)


def _is_hole(chunk: bytes) -> bool:
    return chunk == bytes(CHUNK)


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
