"""A workspace's archive, filtered and cut down to the limits."""

import tarfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

from sandtower.core.errors import SandtowerError
from sandtower.core.units import GIB, format_size
from sandtower.workspace.blobs import Batch
from sandtower.workspace.manifest import Entry, Omissions, is_storable, make_entry, raw, shown
from sandtower.workspace.tars import read_tar

# A stream cannot skip, so what is left out must still be read. These say when to give up.
_BYTES_READ, _LEAST_BYTES_READ = 8, 8 * GIB
_ENTRIES_READ = 4
_LONGEST_TARGET = 1024


class Capture:
    """What does not fit is chosen at the end, so that one hog cannot crowd out later files."""

    def __init__(self, batch: Batch, max_bytes: int, max_files: int) -> None:
        self.omitted = Omissions()
        self._batch = batch
        self._max_bytes = max_bytes
        self._max_files = max_files
        self._entries: dict[str, Entry] = {}
        self._hollow: dict[str, int] = {}  # a file's bytes that take no room in the workspace
        self._solid = 0
        self._too_large = (
            f"a snapshot holds at most {format_size(max_bytes)} (--workspace), "
            "and sparse files and hard links count in full"
        )

    def read(self, tar: IO[bytes]) -> list[Entry]:
        size = 0
        for count, (member, data) in enumerate(read_tar(tar)):
            size += member.size
            self._check_progress(member, size, max(count, len(self._entries)))
            if path := _relative(member.name):
                self._add(path, member, data)
        self._fit_bytes()
        self._fit_files()
        return list(self._entries.values())

    def _check_progress(self, member: tarfile.TarInfo, size: int, count: int) -> None:
        if size > max(_BYTES_READ * self._max_bytes, _LEAST_BYTES_READ):
            raise SandtowerError(
                f"The workspace cannot be saved: {shown(_relative(member.name))} claims "
                f"{format_size(member.size)}, and {self._too_large}. Delete that file.",
                "snapshot",
            )
        if count > _ENTRIES_READ * self._max_files:
            raise SandtowerError(
                f"The workspace cannot be saved: it holds far more than {self._max_files:,} "
                "files. Delete some, or raise limits.files in config.toml.",
                "snapshot",
            )

    def _add(self, path: str, member: tarfile.TarInfo, data: Iterator[bytes]) -> None:
        if not is_storable(path):
            self.omitted.add(path, "the path is too long or leaves the workspace")
        elif not self._make_room(path, member):
            self.omitted.add(path, "the path clashes with another")
        elif member.isdir():
            self._entries[path] = make_entry(path, "folder", member.mode, member.mtime)
        elif member.isreg():
            self._add_file(path, member, data)
        elif member.issym():
            self._add_link(path, member)
        elif member.islnk():
            self._add_copy(path, self._entries.get(_relative(member.linkname)))
        else:
            self.omitted.add(path, "pipes, sockets and devices are not kept")

    def _make_room(self, path: str, member: tarfile.TarInfo) -> bool:
        """Add missing parents. False if the path is taken, or lies under a file or a link."""
        if taken := self._entries.get(path):
            return taken.kind == "folder" and member.isdir()
        missing = []
        while (path := path.rpartition("/")[0]) and path not in self._entries:
            missing.append(path)
        if path and self._entries[path].kind != "folder":
            return False
        for folder in missing:
            self._entries[folder] = make_entry(folder, "folder", 0o755, member.mtime)
        return True

    def _add_file(self, path: str, member: tarfile.TarInfo, data: Iterator[bytes]) -> None:
        if member.size > min(self._max_bytes, 2 * self._max_bytes - self._solid):
            self.omitted.add(path, self._too_large)
            return
        blob = self._batch.add(data)
        entry = make_entry(path, "file", member.mode, member.mtime)
        self._entries[path] = entry._replace(size=blob.size, content=blob.name)
        self._solid += blob.size - blob.zeros
        if blob.zeros:
            self._hollow[path] = blob.zeros

    def _add_link(self, path: str, member: tarfile.TarInfo) -> None:
        target = member.linkname
        if 0 < len(raw(target)) <= _LONGEST_TARGET and "\0" not in target:
            self._entries[path] = make_entry(path, "link", member.mode, member.mtime, target)
        else:
            self.omitted.add(path, "the link's target is not a usable path")

    def _add_copy(self, path: str, original: Entry | None) -> None:
        if original is None or original.kind == "folder":
            self.omitted.add(path, "it is a hard link to something that was not kept")
        else:
            self._entries[path] = original._replace(path=path)
            self._hollow[path] = original.size

    def _fit_bytes(self) -> None:
        excess = sum(entry.size for entry in self._entries.values()) - self._max_bytes
        if excess <= 0:
            return
        files = sorted(self._entries.values(), key=lambda e: (self._hollow.get(e.path, 0), e.size))
        while excess > 0:
            entry = self._entries.pop(files.pop().path)
            excess -= entry.size
            self.omitted.add(entry.path, self._too_large)

    def _fit_files(self) -> None:
        files = [path for path, entry in self._entries.items() if entry.kind != "folder"]
        if len(files) <= self._max_files:
            return
        # Results tend to lie in small folders, and caches in large ones.
        crowd = Counter(path.partition("/")[0] for path in files)
        files.sort(key=lambda path: crowd[path.partition("/")[0]])
        reason = f"a snapshot holds at most {self._max_files:,} files (limits.files)"
        for path in files[self._max_files :]:
            del self._entries[path]
            self.omitted.add(path, reason)


def _relative(name: str) -> str:
    """A member's path without its first component, which is the workspace itself."""
    return name.partition("/")[2]
