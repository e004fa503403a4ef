"""Which files the user's git tracks in a folder, for `--tracked`."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.workspace.clutter import GIT_FOLDER
from sandtower.workspace.git import GitFailed, HostGit
from sandtower.workspace.manifest import folded, shown
from sandtower.workspace.repositories import work_tree_of

_SUBMODULE = "160000"


class TrackedFiles:
    """What git tracks in one folder of a work tree, and in the submodules there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: set[str] = set()
        for path in _tracked_in(folder):
            while path and path not in self._paths:
                self._paths.add(path)
                path = posixpath.dirname(path)
        self._spellings = {folded(path): path for path in self._paths}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def keeps(self, path: str) -> bool:
        """Whether a path in the folder is tracked, leads to something tracked, or is git's own."""
        if path in self._paths or GIT_FOLDER in path.split("/"):
            return True
        # On a Mac, git may know a file by a name with another case or other accents.
        other = self._spellings.get(folded(path))
        return other is not None and _same(self._folder / path, self._folder / other)


def _tracked_in(folder: Path) -> Iterator[str]:
    for line in _index_of(folder):
        details, _, path = line.partition("\t")
        yield path
        if details.startswith(_SUBMODULE) and _is_checked_out(folder / path, folder):
            yield from (f"{path}/{inner}" for inner in _tracked_in(folder / path))


def _is_checked_out(submodule: Path, parent: Path) -> bool:
    is_inside = parent in submodule.parents and Path(os.path.realpath(submodule)) == submodule
    return is_inside and os.path.lexists(submodule / GIT_FOLDER)


def _index_of(folder: Path) -> list[str]:
    git = HostGit(work_tree_of(folder) or folder, "--tracked")
    try:
        listed = git.run("-C", os.fspath(folder), "ls-files", "--stage", "-z")
    except GitFailed as error:
        raise UsageError(
            f"Cannot list what git tracks in {shown(str(folder))}: {error.reason}. "
            "Mend that, or leave out --tracked."
        ) from error
    return [os.fsdecode(line) for line in listed.split(b"\0") if line]


def _same(one: Path, other: Path) -> bool:
    try:
        return os.path.samestat(one.lstat(), other.lstat())
    except OSError:
        return False
