"""One change: an entry as it was, and as it is."""

import hashlib
import io
from collections.abc import Callable
from typing import NamedTuple

from sandtower.core.changes import ChangeKind, FileChange, FileMode
from sandtower.core.diffs import edits_between
from sandtower.core.units import MIB
from sandtower.workspace.manifest import Entry, public_path, raw

# A larger file is treated as binary, since its lines would take many times its size in memory.
LARGEST_TEXT = 16 * MIB

ReadFile = Callable[[Entry], bytes]


class EntryChange(NamedTuple):
    """A file or a link before and after. One of the two is None if it was added or deleted."""

    old: Entry | None
    new: Entry | None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self if entry]

    @property
    def path(self) -> str:
        return self.entries[-1].path

    @property
    def kind(self) -> ChangeKind:
        if self.old and self.new:
            return "changed" if self.old.path == self.new.path else "renamed"
        return "added" if self.new else "deleted"

    @property
    def keeps_content(self) -> bool:
        old, new = self
        return bool(old and new and (old.kind, old.content) == (new.kind, new.content))

    @property
    def is_large(self) -> bool:
        return any(entry.size > LARGEST_TEXT for entry in self.entries)

    def lies_in(self, folder: str) -> bool:
        return all(entry.path.startswith(f"{folder}/") for entry in self.entries)

    def rebased(self, prefix: str, new_prefix: str = "") -> "EntryChange":
        """The same change, with another beginning to its paths."""
        old, new = (
            entry._replace(path=new_prefix + entry.path.removeprefix(prefix)) if entry else None
            for entry in self
        )
        return EntryChange(old, new)


def mode_of(entry: Entry) -> FileMode:
    if entry.kind == "link":
        return "link"
    return "executable" if entry.mode & 0o100 else "file"


def content_of(entry: Entry | None, read: ReadFile) -> bytes:
    """A file's bytes, or a link's target."""
    if entry is None:
        return b""
    return raw(entry.content) if entry.kind == "link" else read(entry)


def digest_of(entry: Entry) -> str:
    return hashlib.sha256(raw(entry.content)).hexdigest() if entry.kind == "link" else entry.content


def is_binary(data: bytes) -> bool:
    return len(data) > LARGEST_TEXT or b"\0" in data


def lines_of(data: bytes) -> list[bytes]:
    """With their ends. As in git, a carriage return does not end a line."""
    return io.BytesIO(data).readlines()


def summarise(change: EntryChange, read: ReadFile) -> FileChange:
    """Reads nothing of a change that is large, or that keeps its content."""
    old, new = change
    binary, added, removed = change.is_large and not change.keeps_content, 0, 0
    if not binary and not change.keeps_content:
        before, after = content_of(old, read), content_of(new, read)
        binary = is_binary(before) or is_binary(after)
        if not binary:
            edits = edits_between(lines_of(before), lines_of(after))
            added = sum(edit.new_end - edit.new_start for edit in edits)
            removed = sum(edit.end - edit.start for edit in edits)
    return FileChange(
        path=public_path(change.path),
        kind=change.kind,
        old_path=public_path(old.path) if old and change.kind == "renamed" else None,
        binary=binary,
        added=added,
        removed=removed,
        size_before=old.size if old else None,
        size_after=new.size if new else None,
        mode_before=mode_of(old) if old else None,
        mode_after=mode_of(new) if new else None,
        digest=digest_of(new) if new else None,
    )
