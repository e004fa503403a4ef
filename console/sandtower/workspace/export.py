"""A snapshot's files, written into a folder of the user's.

Every step is taken from an open folder and follows no link, so nothing lands outside. Nothing is
written into a git repository that is there already, and none is added to a work tree unless `to` is
a new folder. A repository that is written has no hook or setting that would run a command.
"""

import contextlib
import hashlib
import itertools
import os
import posixpath
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandtower.workspace import repositories as git
from sandtower.workspace.blobs import writing
from sandtower.workspace.folders import opened
from sandtower.workspace.manifest import Entry, Omissions, public_path, raw, shown

_LONGEST_NAME = 255
_RENAMES_SHOWN = 20
_YOUR_GIT = "your git repositories are left alone. Copy to a new folder to get the task's"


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
        self._omitted = Omissions()
        self._repositories: set[str] = set()  # among the entries
        self._work_trees: set[str] = set()  # the folders that lie in one of the user's

    def write(self, entries: Sequence[Entry]) -> Exported:
        """`entries` holds each folder before what is in it."""
        self._repositories = git.repositories_in(entries)
        with writing(self._to):
            self._begin()
            try:
                for entry in entries:
                    self._place(entry)
            except BaseException:
                self._remove_new_repositories()
                raise
        warnings = self._renames[:_RENAMES_SHOWN]
        if more := self._renames[_RENAMES_SHOWN:]:
            warnings.append(f"{len(more):,} more were saved under other names.")
        return Exported(self._written, warnings + self._omitted.warnings())

    def _begin(self) -> None:
        git.refuse_inside_repository(self._to)
        self._to.mkdir(parents=True, exist_ok=True)
        if any(self._to.iterdir()):
            self._repositories.discard("")
            if git.work_tree_of(self._to):
                self._work_trees.add("")
        if "" in self._repositories:
            (self._to / git.EXPORT_MARK).mkdir()

    def _place(self, entry: Entry) -> None:
        parent, name = posixpath.split(entry.path)
        if parent not in self._folders:
            return  # It was left out, with all that it holds.
        parents = self._folders[parent]
        with opened(self._to, parents) as folder:
            wanted = _host_name(folder, name)
            if reason := self._objection(folder, wanted, entry):
                self._omitted.add(entry.path, reason)
                return
            for name in _candidates(wanted):
                if self._take(folder, name, entry, first=name == wanted):
                    break
        if entry.kind == "folder":
            self._enter(entry.path, (*parents, name))
        else:
            self._written.append(self._to.joinpath(*parents, name))
        if name != wanted:
            cause = "too long" if name == _shortened(wanted, "") else "taken by something different"
            self._renames.append(
                f"Saved {shown(entry.path)} as {shown(name)}: its name is {cause}."
            )

    def _objection(self, folder: int, name: str, entry: Entry) -> str | None:
        parent = posixpath.dirname(entry.path)
        if entry.kind == "link":
            return "links are never created on the host"
        if entry.path in self._repositories:
            taken = git.holds(folder, _shortened(name, ""))
            return _YOUR_GIT if taken or parent in self._work_trees else None
        if parent not in self._repositories:
            return _YOUR_GIT if git.would_complete_repository(folder, name) else None
        if git.plain_name(name) == "commondir":
            return "it would have git read another folder's settings"
        return None

    def _enter(self, path: str, names: tuple[str, ...]) -> None:
        with opened(self._to, names) as folder:
            if git.is_repository(folder):
                self._omitted.add(path, _YOUR_GIT)
                return
            if posixpath.dirname(path) in self._work_trees or git.holds(folder, ".git"):
                self._work_trees.add(path)
            self._folders[path] = names
            if path in self._repositories:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(git.EXPORT_MARK, dir_fd=folder)

    def _remove_new_repositories(self) -> None:
        """Or else half of one would stand in the way of the next try."""
        for path in self._repositories & (self._folders.keys() - {""}):
            *parents, name = self._folders[path]
            with contextlib.suppress(OSError), opened(self._to, parents) as folder:
                shutil.rmtree(name, dir_fd=folder)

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
        # Git would run an executable hook.
        runnable = entry.mode & 0o100 and git.repository_of(entry.path, self._repositories) is None
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, 0o777 if runnable else 0o666, dir_fd=folder)
        with _removed_on_failure(folder, name), os.fdopen(descriptor, "wb") as file:
            file.writelines(self._content(entry))
            file.flush()
            os.utime(descriptor, (entry.mtime, entry.mtime))
            self._ours.add(os.fstat(descriptor).st_ino)

    def _content(self, entry: Entry) -> Iterable[bytes]:
        parent, name = posixpath.split(entry.path)
        if parent not in self._repositories or git.plain_name(name) != "config":
            return self._chunks(entry)
        config = b"".join(self._chunks(entry))
        if (harmless := git.harmless_config(config)) != config:
            reason = "git's settings can run commands, so all but the plainest are commented out"
            self._omitted.add(f"settings of {entry.path}", reason)
        return [harmless]


def _host_name(folder: int, name: str) -> str:
    """Bytes that are not UTF-8 are spelt out, unless the file came from this very folder."""
    exact, spelt = os.fsdecode(raw(name)), public_path(name)
    if exact != spelt and git.holds(folder, exact):
        return exact
    try:
        os.fsencode(spelt)
    except UnicodeEncodeError:  # The locale lacks a character, so the name keeps its UTF-8.
        return os.fsdecode(spelt.encode())
    return spelt


def _candidates(name: str) -> Iterator[str]:
    yield _shortened(name, "")
    for number in itertools.count(2):
        yield _shortened(name, f" ({number})")


def _shortened(name: str, mark: str) -> str:
    """The name with `mark` before its extension, cut to what a file system takes."""
    stem, extension = posixpath.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    room = _LONGEST_NAME - len(os.fsencode(mark + extension))
    while len(os.fsencode(stem)) > room:
        stem = stem[:-1]
    return stem + mark + extension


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
