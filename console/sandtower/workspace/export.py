"""A snapshot's files, written into a folder of the user's.

Every step is taken from an open folder and follows no link, so nothing lands outside.
"""

import contextlib
import hashlib
import itertools
import os
import posixpath
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sandtower.workspace.blobs import writing
from sandtower.workspace.manifest import Entry, Omissions, public_path, shown

_LONGEST_NAME = 255
_RENAMES_SHOWN = 20


@dataclass(frozen=True)
class Exported:
    """The paths that an export wrote, and a line for each thing that it changed or left out."""

    written: list[Path] = field(default_factory=list)  # with those that were there already
    warnings: list[str] = field(default_factory=list)


class Export:
    """Writes entries into `to`, and asks `chunks` for each file's bytes, in order, if need be."""

    def __init__(
        self, chunks: Callable[[Entry], Iterable[bytes]], to: Path, overwrite: bool
    ) -> None:
        self._chunks = chunks
        self._to = to
        self._overwrite = overwrite
        self._folders: dict[str, tuple[str, ...]] = {"": ()}  # the names that each has on the host
        # By inode, since only the file system knows which names it takes for the same.
        self._ours: set[int] = set()
        self._written: list[Path] = []
        self._renames: list[str] = []

    def write(self, entries: Iterable[Entry]) -> Exported:
        """`entries` holds each folder before what is in it."""
        omitted = Omissions()
        with writing(self._to):
            self._to.mkdir(parents=True, exist_ok=True)
            for entry in entries:
                if entry.kind == "link":
                    omitted.add(entry.path, "links are never created on the host")
                else:
                    self._place(entry)
        warnings = self._renames[:_RENAMES_SHOWN]
        if more := self._renames[_RENAMES_SHOWN:]:
            warnings.append(f"{len(more):,} more were saved under other names.")
        return Exported(self._written, warnings + omitted.warnings())

    def _place(self, entry: Entry) -> None:
        parent, name = posixpath.split(entry.path)
        parents, wanted = self._folders[parent], public_path(name)
        with self._opened(parents) as folder:
            for name in _candidates(wanted):
                if self._take(folder, name, entry, first=name == wanted):
                    break
        if entry.kind == "folder":
            self._folders[entry.path] = (*parents, name)
        else:
            self._written.append(self._to.joinpath(*parents, name))
        if name != wanted:
            cause = "too long" if name == _shortened(wanted, "") else "taken by something different"
            self._renames.append(
                f"Saved {shown(entry.path)} as {shown(name)}: its name is {cause}."
            )

    def _take(self, folder: int, name: str, entry: Entry, first: bool) -> bool:
        try:
            found = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            try:
                self._create(folder, name, entry)
            except FileExistsError:
                return False
            return True
        if entry.kind == "folder" or stat.S_ISDIR(found.st_mode):
            return entry.kind == "folder" and stat.S_ISDIR(found.st_mode)
        if _is_same(folder, name, found, entry):
            self._ours.add(found.st_ino)
            return True
        if not (self._overwrite and first) or found.st_ino in self._ours:
            return False
        draft = f".sandtower-{secrets.token_hex(8)}"
        self._create(folder, draft, entry)
        with _removed_on_failure(folder, draft):
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        return True

    def _create(self, folder: int, name: str, entry: Entry) -> None:
        if entry.kind == "folder":
            os.mkdir(name, dir_fd=folder)
            return
        # Git would run an executable hook that a task left in the user's repository.
        runnable = entry.mode & 0o100 and ".git" not in entry.path.lower().split("/")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, 0o777 if runnable else 0o666, dir_fd=folder)
        with _removed_on_failure(folder, name), os.fdopen(descriptor, "wb") as file:
            file.writelines(self._chunks(entry))
            file.flush()
            os.utime(descriptor, (entry.mtime, entry.mtime))
            self._ours.add(os.fstat(descriptor).st_ino)

    @contextlib.contextmanager
    def _opened(self, names: tuple[str, ...]) -> Iterator[int]:
        folder = os.open(self._to, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(folder)
                folder = inner
            yield folder
        finally:
            os.close(folder)


def _candidates(name: str) -> Iterator[str]:
    yield _shortened(name, "")
    for number in itertools.count(2):
        yield _shortened(name, f" ({number})")


def _shortened(name: str, mark: str) -> str:
    """The name with `mark` before its extension, cut to what a file system takes."""
    stem, extension = posixpath.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    room = _LONGEST_NAME - len((mark + extension).encode())
    return stem.encode()[:room].decode(errors="ignore") + mark + extension


def _is_same(folder: int, name: str, found: os.stat_result, entry: Entry) -> bool:
    if not stat.S_ISREG(found.st_mode) or found.st_size != entry.size:
        return False
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        return False
    with os.fdopen(descriptor, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == entry.content


@contextlib.contextmanager
def _removed_on_failure(folder: int, name: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=folder)
        raise
