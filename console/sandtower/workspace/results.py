"""The part of a snapshot that people see: all but Sandtower's own corner of the workspace."""

import posixpath
from collections.abc import Iterable, Sequence

from sandtower.core.errors import UsageError
from sandtower.core.readings import FileInfo
from sandtower.core.ways_on import LIST_FILES
from sandtower.sandbox.api import WORKSPACE
from sandtower.workspace.clutter import clutter_among, is_in_git_folder
from sandtower.workspace.manifest import Entry, public_path, shown


class ResultFiles:
    """A snapshot's result files, with their folders and links. A folder precedes its contents."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = [entry for entry in entries if not entry.private]

    def listing(self, paths: Sequence[str] = ()) -> list[FileInfo]:
        """People's own files first, then caches and environments, and last what is in `.git`."""
        chosen = self.chosen(paths)
        clutter = clutter_among([entry.path for entry in chosen])
        in_git = set(filter(is_in_git_folder, clutter))
        return [
            FileInfo(path=public_path(entry.path), size=entry.size, kind=entry.kind)
            for entry in sorted(chosen, key=lambda e: (e.path in clutter, e.path in in_git))
        ]

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file, by its path."""
        files = (entry for entry in self._entries if entry.kind == "file")
        return {public_path(entry.path): entry.content for entry in files}

    def file(self, path: str) -> Entry:
        entry = self._find(path)
        if entry.kind != "file":
            raise UsageError(f"{shown(path)} is a {entry.kind}. Only a file can be read.")
        return entry

    def chosen(self, paths: Sequence[str]) -> list[Entry]:
        """What is named, lies in what is named, or leads to it. With no paths, everything."""
        if not paths:
            return self._entries
        named = {f"{self._find(path).path}/" for path in paths}
        return [
            entry
            for entry in self._entries
            if any(_one_holds_the_other(f"{entry.path}/", other) for other in named)
        ]

    def _find(self, path: str) -> Entry:
        wanted = public_path(posixpath.normpath(path).removeprefix(f"{WORKSPACE}/"))
        for entry in self._entries:
            if public_path(entry.path) == wanted:
                return entry
        raise UsageError(f"The task has no file {shown(path)}. {LIST_FILES} lists them.")


def _one_holds_the_other(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
