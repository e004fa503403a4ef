"""Deciding, file by file, what a task's changes mean for a site as it is now."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sandtower.core.changes import ApplyAction
from sandtower.workspace.changes.guards import Guards, not_a_folder
from sandtower.workspace.changes.merging import Overlap, merge
from sandtower.workspace.changes.pairs import (
    LARGEST_TEXT,
    EntryChange,
    ReadFile,
    content_of,
    digest_of,
    is_binary,
    mode_of,
)
from sandtower.workspace.changes.sites import (
    Clash,
    FileOperation,
    FileVersion,
    Site,
    kind_at,
)
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry, shown


class SitePlan:
    """The operations that bring changes to one site, and the conflicts that forbid them."""

    def __init__(self, site: Site, read: ReadFile) -> None:
        self.operations: list[FileOperation] = []
        self.actions: dict[str, ApplyAction] = {}
        self.conflicts: dict[str, str] = {}
        self.in_the_way: list[str] = []  # folders that must go, since files take their places
        self._site = site
        self._read = read

    def decide(self, changes: Sequence[EntryChange], links_allowed: bool = True) -> None:
        made = {change.new.path for change in changes if change.new}
        for change in changes:
            with self._noting_conflicts(change.path):
                if change.old:
                    self._refuse_link_above(change.old.path, made)
                self._decide(change)
        guards = Guards(self._site, self.operations, links_allowed)
        for operation in self.operations:
            with self._noting_conflicts(operation.path):
                self.in_the_way += guards.check(operation)
        for path in self.conflicts:
            self.actions.pop(path, None)

    def _refuse_link_above(self, path: str, made: set[str]) -> None:
        """Or else a file behind a link of the user's would pass for one that has been deleted."""
        for folder in folders_above(path):
            if kind_at(self._site, folder) in ("link", "other") and folder not in made:
                raise not_a_folder(self._site, folder)

    def _decide(self, change: EntryChange) -> None:
        base, theirs = (self._version(entry) if entry else None for entry in change)
        path, source = change.path, change.entries[0].path
        ours = self._look(source)
        if source == path:
            self._settle(path, ours, self._combined(base, ours, theirs), theirs)
        elif ours is None:
            # It may have been renamed here too, as by an earlier apply.
            there = self._look(path)
            if self._combined(base, there, theirs) != there:
                raise Clash(f"it was {shown(source)}, and {self._site.lacks}")
            self.actions[path] = "already there"
        else:
            result, there = self._combined(base, ours, theirs), self._look(path)
            if there not in (None, result):
                raise Clash("a different file of that name is here already")
            self._settle(source, ours, None, None)
            self._settle(path, there, result, theirs)

    def _settle(
        self,
        path: str,
        ours: FileVersion | None,
        result: FileVersion | None,
        theirs: FileVersion | None,
    ) -> None:
        if result == ours:
            self.actions[path] = "already there"
            return
        self.operations.append(FileOperation(path, ours, result))
        if result is None or theirs is None:
            self.actions[path] = "delete"
        else:
            self.actions[path] = "write" if result.digest == theirs.digest else "merge"

    def _combined(
        self, base: FileVersion | None, ours: FileVersion | None, theirs: FileVersion | None
    ) -> FileVersion | None:
        """What the file is to become. Raises Clash."""
        if ours == theirs:
            return ours
        if base is None:
            if ours and not (theirs and _same_content(ours, theirs)):
                raise Clash("a different file of that name is here already")
            return ours or theirs
        if ours is None:
            raise Clash(self._site.lacks)
        if theirs is None:
            if not _same_content(base, ours):
                raise Clash(f"the task deleted it, but {self._site.differs}")
            return None
        # An executable bit that the task left alone stays as the user has it.
        mode = ours.mode if theirs.mode == base.mode else theirs.mode
        if _same_content(base, ours) or _same_content(ours, theirs):
            return replace(theirs, mode=mode, access=ours.access)
        if "link" in (base.mode, ours.mode, theirs.mode):
            raise Clash(f"{self._site.differs}, and a link cannot be merged")
        data = ours.load() if _same_content(base, theirs) else self._merged(base, ours, theirs)
        return FileVersion.of(mode, data, ours.access)

    def _merged(self, *versions: FileVersion) -> bytes:
        texts = [version.load() for version in versions if version.size <= LARGEST_TEXT]
        if len(texts) < len(versions) or any(map(is_binary, texts)):
            raise Clash(f"{self._site.differs}, and a binary or huge file cannot be merged")
        try:
            return merge(*texts)
        except Overlap as overlap:
            raise Clash(
                f"{self._site.differs} at line {overlap.line:,}, where the task changed it too"
            ) from None

    def _look(self, path: str) -> FileVersion | None:
        kind = kind_at(self._site, path)
        if kind == "other":
            raise Clash("here it is neither a file, a link nor a folder")
        return self._site.version(path) if kind in ("file", "link") else None

    def _version(self, entry: Entry) -> FileVersion:
        load = functools.partial(content_of, entry, self._read)
        version = FileVersion(mode_of(entry), digest_of(entry), load, entry.size)
        return self._site.as_kept(entry.path, version)

    @contextlib.contextmanager
    def _noting_conflicts(self, path: str) -> Iterator[None]:
        try:
            yield
        except Clash as clash:
            self.conflicts.setdefault(path, str(clash))
        except OSError as error:
            self.conflicts.setdefault(path, f"it cannot be read here ({error.strerror})")


def _same_content(one: FileVersion, other: FileVersion) -> bool:
    return (one.mode == "link", one.digest) == (other.mode == "link", other.digest)
