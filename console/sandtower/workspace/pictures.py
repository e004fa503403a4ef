"""The pictures that one snapshot has and an earlier one lacks."""

import heapq
from collections.abc import Collection

from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import SUFFIXES, Picture, claimed_size, is_picture_name, natural_order
from sandtower.workspace import manifest
from sandtower.workspace.clutter import clutter_among
from sandtower.workspace.manifest import Entry
from sandtower.workspace.store import Store

_MOST_NAMED = 12
_ENDS_OF_NAMES = tuple(f'{suffix}"'.encode() for suffix in SUFFIXES)  # in a manifest's JSON
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})


def new_pictures(store: Store, before: str, after: str) -> tuple[tuple[Picture, ...], int]:
    """The first few that are new or changed, and a count of the others. It blocks.

    Only the parts of the manifests that differ are read, and they are decoded only if they name
    a picture. A damaged store has none, since that must not cost a task its checkpoint.
    """
    try:
        old_parts, new_parts = _parts(store, before), _parts(store, after)
        entries = _entries_if_pictures(store, new_parts - old_parts)
        if not entries:
            return (), 0
        known = {(e.path, e.content) for e in _entries_if_pictures(store, old_parts - new_parts)}
    except SandtowerError:
        return (), 0
    clutter = clutter_among([entry.path for entry in entries])
    found = [
        entry
        for entry in entries
        if _is_own_picture(entry)
        and entry.path not in clutter
        and (entry.path, entry.content) not in known
    ]
    first = heapq.nsmallest(_MOST_NAMED, found, key=lambda entry: natural_order(entry.path))
    return tuple(_picture(store, entry) for entry in first), len(found) - len(first)


def _parts(store: Store, snapshot: str) -> set[str]:
    return set(manifest.parts_of(b"".join(store.chunks(snapshot))) or [snapshot])


def _entries_if_pictures(store: Store, parts: Collection[str]) -> list[Entry]:
    data = b"".join(chunk for part in parts for chunk in store.chunks(part))
    lowered = data.lower()
    return manifest.decode(data) if any(end in lowered for end in _ENDS_OF_NAMES) else []


def _is_own_picture(entry: Entry) -> bool:
    # The file that marks an environment may be in a part that has not changed, and is not read.
    return (
        entry.kind == "file"
        and is_picture_name(entry.path)
        and not entry.private
        and _PACKAGE_FOLDERS.isdisjoint(entry.path.split("/"))
    )


def _picture(store: Store, entry: Entry) -> Picture:
    try:
        width, height = claimed_size(next(store.chunks(entry.content), b""))
    except SandtowerError:
        width = height = 0
    path = manifest.public_path(entry.path)
    return Picture(path=path, blob=entry.content, size=entry.size, width=width, height=height)
