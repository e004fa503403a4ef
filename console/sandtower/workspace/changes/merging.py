"""A three-way merge of lines, by git's rules."""

from collections.abc import Sequence

from sandtower.core.diffs import Edit, edits_between
from sandtower.workspace.changes.pairs import lines_of


class Overlap(Exception):
    """Both sides changed the same lines, or lines that touch, in different ways."""

    def __init__(self, line: int) -> None:
        self.line = line  # in our text, counted from 1


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """The text with the edits of both sides. Raises Overlap."""
    lines, our_lines, their_lines = lines_of(base), lines_of(ours), lines_of(theirs)
    edits = [(edit, True) for edit in edits_between(lines, our_lines)]
    edits += [(edit, False) for edit in edits_between(lines, their_lines)]
    merged: list[bytes] = []
    position = 0
    for start, end, our_edits, their_edits in _regions(sorted(edits)):
        mine = _version(our_lines, our_edits, start, end)
        other = _version(their_lines, their_edits, start, end)
        if our_edits and their_edits and mine != other:
            raise Overlap(our_edits[0].new_start + 1)
        merged += [*lines[position:start], *mine, *([] if our_edits else other)]
        position = end
    return b"".join([*merged, *lines[position:]])


def _regions(edits: Sequence[tuple[Edit, bool]]) -> list[tuple[int, int, list[Edit], list[Edit]]]:
    """Each stretch of the base in which edits overlap or touch, with ours and theirs there."""
    regions: list[tuple[int, int, list[Edit], list[Edit]]] = []
    for edit, is_ours in edits:
        touches = bool(regions) and edit.start <= regions[-1][1]
        start, end, ours, theirs = regions.pop() if touches else (edit.start, edit.end, [], [])
        (ours if is_ours else theirs).append(edit)
        regions.append((start, max(end, edit.end), ours, theirs))
    return regions


def _version(lines: Sequence[bytes], edits: Sequence[Edit], start: int, end: int) -> list[bytes]:
    """What one side has in place of a region. It is empty if that side has no edit there."""
    if not edits:
        return []
    first, last = edits[0], edits[-1]
    return list(lines[first.new_start - (first.start - start) : last.new_end + (end - last.end)])
