"""A folder of the user's, read without following a link."""

import contextlib
import functools
import hashlib
import io
import os
import posixpath
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from sandtower.core.changes import FileMode
from sandtower.workspace.changes.sites import Clash, FileAccess, FileVersion, SiteKind, kind_at
from sandtower.workspace.folders import opened
from sandtower.workspace.manifest import raw

_CHANGED_MEANWHILE = "it changed while it was being read"


class HostFolder:
    """The Site of an apply to files. A folder that does not exist yet is empty."""

    lacks = "it has been deleted or moved here"
    differs = "it has been changed here"

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, dict[str, SiteKind]] = {}

    def folds_case(self) -> bool:
        """Found by asking for a name that exists in its other case, so nothing is written."""
        names = [self._root / os.fsdecode(raw(name)) for name in self.listing("")]
        for path in (*names, self._root, *self._root.parents):
            if path.name.isascii() and path.name != path.name.swapcase() and os.path.lexists(path):
                other = path.with_name(path.name.swapcase())
                return os.path.lexists(other) and os.path.samestat(path.lstat(), other.lstat())
        return False

    def listing(self, folder: str) -> Mapping[str, SiteKind]:
        if folder not in self._listings:
            exists = kind_at(self, folder) == "folder" if folder else os.path.lexists(self._root)
            self._listings[folder] = self._list(folder) if exists else {}
        return self._listings[folder]

    def version(self, path: str) -> FileVersion:
        with opened_parent(self._root, path) as (folder, name):
            mode, digest, found = identify(folder, name)
        load = functools.partial(self._load, path, mode, digest)
        access = FileAccess(found.st_mode & 0o777, found.st_uid, found.st_gid)
        return FileVersion(mode, digest, load, found.st_size, None if mode == "link" else access)

    def as_kept(self, path: str, version: FileVersion) -> FileVersion:
        return version

    def _list(self, folder: str) -> dict[str, SiteKind]:
        names = raw(folder).split(b"/") if folder else []
        with opened(self._root, names) as descriptor, os.scandir(descriptor) as children:
            return {
                os.fsencode(child.name).decode(errors="surrogateescape"): _kind(child)
                for child in children
            }

    def _load(self, path: str, mode: FileMode, digest: str) -> bytes:
        with opened_parent(self._root, path) as (folder, name):
            if mode == "link":
                data = os.readlink(name, dir_fd=folder)
            else:
                with _open(folder, name) as file:
                    data = file.read()
        if hashlib.sha256(data).hexdigest() != digest:
            raise Clash(_CHANGED_MEANWHILE)
        return data


@contextlib.contextmanager
def opened_parent(root: Path, path: str) -> Iterator[tuple[int, bytes]]:
    """The open folder that holds a path, and the path's last name."""
    parent, name = posixpath.split(raw(path))
    with opened(root, parent.split(b"/") if parent else []) as folder:
        yield folder, name


def identify(folder: int, name: bytes) -> tuple[FileMode, str, os.stat_result]:
    """The mode, the SHA-256 and the status of a file or a link."""
    found = os.lstat(name, dir_fd=folder)
    if stat.S_ISLNK(found.st_mode):
        return "link", hashlib.sha256(os.readlink(name, dir_fd=folder)).hexdigest(), found
    if not stat.S_ISREG(found.st_mode):
        raise Clash(_CHANGED_MEANWHILE)
    with _open(folder, name) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return "executable" if found.st_mode & 0o100 else "file", digest, found


def _open(folder: int, name: bytes) -> io.BufferedReader:
    # It may have been swapped for a link or a pipe since it was listed.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    return os.fdopen(os.open(name, flags, dir_fd=folder), "rb")


def _kind(child: os.DirEntry[str]) -> SiteKind:
    if child.is_symlink():
        return "link"
    if child.is_dir():
        return "folder"
    return "file" if child.is_file() else "other"
