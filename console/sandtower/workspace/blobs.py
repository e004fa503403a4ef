"""Byte strings on disk, each named by its SHA-256."""

import contextlib
import errno
import hashlib
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

from sandtower.core.advice import PRUNE
from sandtower.core.errors import SandtowerError
from sandtower.core.units import MIB, format_size
from sandtower.workspace.flushing import flush_folder, hand_to_drive
from sandtower.workspace.holds import Hold, Holds
from sandtower.workspace.manifest import Entry

CHUNK = 64 * 1024

_NAME = re.compile(r"[0-9a-f]{64}")
_HELD = MIB  # of a new blob, in memory
_LEFT_FREE = 4 * MIB  # for the journal
_FLUSHERS = 16
_HOLE = bytes(CHUNK)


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
                f"The disk that holds {folder} is full. Free some space; {PRUNE} helps.",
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

    def is_whole(self, name: str) -> bool:
        try:
            with self.path(name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == name
        except OSError:
            return False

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

    def batch(self) -> "Batch":
        """It must be closed."""
        with writing(self.folder):
            for folder in (self.folder, self.kept, self.staging):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    flush_folder(folder.parent)
        return Batch(self)

    def _unusable(self, name: str, problem: str) -> SandtowerError:
        return SandtowerError(
            f"The stored file {name[:12]} in {self.folder} {problem}. "
            "`sandtower doctor --mend` looks for a good copy.",
            "store",
        )


class Batch:
    """New blobs, which take their names only once they are whole and on the disk.

    Adding a content whose stored copy is damaged replaces that copy.
    """

    def __init__(self, blobs: Blobs) -> None:
        self.new: list[Blob] = []  # those that the store did not have
        self._blobs = blobs
        self._staged: dict[str, Path] = {}
        self._whole: set[str] = set()  # found in the store
        self._draft = _Draft(blobs)

    def has(self, name: str) -> bool:
        """Whether this content needs no writing. If so, no prune takes it away."""
        if name not in self._staged and name not in self._whole:
            self._blobs.claim(name)
            if not self._blobs.is_whole(name):
                return False
            self._whole.add(name)
        return True

    def require_room(self, size: int) -> None:
        """Refuse at once what would only fill the disk, and stop every other task with it."""
        folder = self._blobs.folder
        free = shutil.disk_usage(folder).free
        if size > _HELD and size > free - _LEFT_FREE:
            raise SandtowerError(
                f"The files to be stored take {format_size(size)}, and the disk that holds "
                f"{folder} has {format_size(free)} free. Free some space; {PRUNE} helps.",
                "host_disk",
            )

    def add(self, chunks: Iterable[bytes]) -> Blob:
        """Errors of the source pass through as they are."""
        for chunk in chunks:
            self.write(chunk)
        return self.finish()

    def write(self, chunk: bytes) -> None:
        """Add to the blob that `finish` will end."""
        self._draft.write(chunk)

    def finish(self) -> Blob:
        blob = self._draft.blob()
        if not self.has(blob.name):
            self._staged[blob.name] = self._draft.keep()
            self.new.append(blob)
        self._draft.discard()
        self._draft = _Draft(self._blobs)
        return blob

    def commit(self, names: Iterable[str]) -> None:
        """Keep these of the added blobs, durably."""
        new = self._staged.keys() & set(names)
        with writing(self._blobs.folder):
            # Flushes that wait together share the file system's commits.
            with ThreadPoolExecutor(_FLUSHERS, "flush") as pool:
                paths = [self._staged[name] for name in new]
                shares = [paths[n::_FLUSHERS] for n in range(min(len(paths), _FLUSHERS))]
                list(pool.map(lambda share: hand_to_drive(*share), shares))
            for name in new:
                self._staged[name].replace(self._blobs.path(name))
                del self._staged[name]
            # Also with nothing new: another thread may have named a shared blob just now.
            flush_folder(self._blobs.kept)

    def close(self) -> None:
        """Drop whatever was not committed."""
        self._draft.discard()
        while self._staged:
            _remove(self._staged.popitem()[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Draft:
    """A blob on its way. A small one stays in memory, so one that is known costs no write."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._digest = hashlib.sha256()
        self._size = self._zeros = 0
        self._unwritten: list[tuple[int, bytes]] = []  # each with its offset
        self._path: Path | None = None
        self._written_to = 0

    def write(self, data: bytes) -> None:
        self._digest.update(data)
        for start in range(0, len(data), CHUNK):
            chunk = data[start : start + CHUNK]
            if _is_hole(chunk):
                self._zeros += len(chunk)
            else:
                self._unwritten.append((self._size, chunk))
            self._size += len(chunk)
        if self._size - self._written_to > _HELD:
            self._write_out()

    def blob(self) -> Blob:
        return Blob(self._digest.hexdigest(), self._size, self._zeros)

    def keep(self) -> Path:
        """The whole file, which is the caller's from now on."""
        path, self._path = self._write_out(), None
        return path

    def discard(self) -> None:
        if self._path:
            _remove(self._path)

    def _write_out(self) -> Path:
        if self._path is None:
            self._path = self._blobs.staging / secrets.token_hex(16)
            self._blobs.claim(self._path.name)
        with writing(self._blobs.folder):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                for offset, chunk in self._unwritten:
                    _write_at(descriptor, chunk, offset)
                if self._zeros:
                    os.ftruncate(descriptor, self._size)
            finally:
                os.close(descriptor)
        self._unwritten, self._written_to = [], self._size
        return self._path


def _is_hole(chunk: bytes) -> bool:
    return chunk == _HOLE


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
