"""Pairing deleted files with the added files that they became."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from sandtower.core.units import MIB
from sandtower.workspace.changes.pairs import EntryChange, ReadFile, is_binary, lines_of
from sandtower.workspace.manifest import Entry

# Files that were also edited are compared each with each, so only up to these bounds.
_MOST_PAIRS = 10_000
_LARGEST_FILE = MIB
_MOST_BYTES = 8 * MIB
_LEAST_LIKENESS = 0.5


def with_exact_renames(
    changes: Sequence[EntryChange], folders: Collection[str]
) -> list[EntryChange]:
    """No rename crosses the edge of one of `folders`, since each has its own place on the host."""
    renames = []
    for deleted, added in _candidates(changes, folders):
        # A file of the same name is preferred, where several have the same content.
        for key in (_content_and_name, _content):
            waiting = defaultdict(list)
            for entry in reversed(deleted.values()):
                waiting[key(entry)].append(entry)
            for new in list(added.values()):
                if same := waiting[key(new)]:
                    renames.append(EntryChange(deleted.pop(same.pop().path), added.pop(new.path)))
    return _joined(changes, renames)


def with_edited_renames(
    changes: Sequence[EntryChange], folders: Collection[str], read: ReadFile
) -> list[EntryChange]:
    """Two texts are taken for one file if they share at least half of their lines."""
    renames = []
    for deleted, added in _candidates(changes, folders):
        small = [e for e in (*deleted.values(), *added.values()) if e.size <= _LARGEST_FILE]
        if not 0 < len(deleted) * len(added) <= _MOST_PAIRS:
            continue
        if sum(entry.size for entry in small) > _MOST_BYTES:
            continue
        texts = {e.path: set(lines_of(data)) for e in small if not is_binary(data := read(e))}
        scores = [
            (len(texts[old] & texts[new]) / max(len(texts[old]), len(texts[new])), old, new)
            for old in deleted.keys() & texts.keys()
            for new in added.keys() & texts.keys()
        ]
        for likeness, old, new in sorted(scores, reverse=True):
            if likeness >= _LEAST_LIKENESS and old in deleted and new in added:
                renames.append(EntryChange(deleted.pop(old), added.pop(new)))
    return _joined(changes, renames)


def _content_and_name(entry: Entry) -> str:
    return entry.content + posixpath.basename(entry.path)


def _content(entry: Entry) -> str:
    return entry.content


def _candidates(
    changes: Sequence[EntryChange], folders: Collection[str]
) -> Iterator[tuple[dict[str, Entry], dict[str, Entry]]]:
    """The deleted and the added files of each folder, and then of the rest, by their paths."""
    groups: dict[str, tuple[dict[str, Entry], dict[str, Entry]]] = defaultdict(lambda: ({}, {}))
    for change in changes:
        entry, *others = change.entries
        if not others and entry.kind == "file" and entry.size:
            top, slash, _ = entry.path.partition("/")
            deleted, added = groups[top if slash and top in folders else ""]
            (added if change.new else deleted)[entry.path] = entry
    yield from groups.values()


def _joined(changes: Sequence[EntryChange], renames: Sequence[EntryChange]) -> list[EntryChange]:
    paired = {entry.path for rename in renames for entry in rename.entries}
    rest = [change for change in changes if change.path not in paired]
    return sorted([*rest, *renames], key=lambda change: change.path.split("/"))
