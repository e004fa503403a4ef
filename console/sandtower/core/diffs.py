"""What changed between two versions of a text, line by line.

difflib takes quadratic time on lines that repeat, and a task chooses its own lines. Here, lines
that stand once on each side are matched first, as in a patience diff, and Myers' method matches
what lies between them. Its work is bounded, and past the bound a stretch is replaced whole. So a
diff is always right, though it may not be the shortest.
"""

import bisect
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)  # a line

_DEEPEST_SEARCH = 128  # differing lines, after which the best path so far is taken
_STEPS_FOR_A_LINE = 16
_SPARE_STEPS = 20_000

_Pair = tuple[int, int]  # the numbers of an old line and of an equal new one


class Edit(NamedTuple):
    """The old lines from `start` up to `end` became the new from `new_start` up to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def edits_between(old: Sequence[T], new: Sequence[T]) -> list[Edit]:
    """The edits in order, with at least one unchanged line between each and the next."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)
    old_end, new_end = len(old) - tail, len(new) - tail

    # A line that only one side has can match nothing.
    shared = set(old[head:old_end]) & set(new[head:new_end])
    old_numbers = [n for n in range(head, old_end) if old[n] in shared]
    new_numbers = [n for n in range(head, new_end) if new[n] in shared]
    pairs = _matches([old[n] for n in old_numbers], [new[n] for n in new_numbers])
    matched = [(old_numbers[x], new_numbers[y]) for x, y in pairs]

    edits, start, new_start = [], head, head
    for end, stop in [*matched, (old_end, new_end)]:
        if end > start or stop > new_start:
            edits.append(Edit(start, end, new_start, stop))
        start, new_start = end + 1, stop + 1
    return _slid_down(edits, old, new)


def hunks(
    old: Sequence[T], new: Sequence[T], edits: Sequence[Edit], context: int
) -> Iterator[tuple[str, list[tuple[str, T]]]]:
    """Each hunk of a unified diff: its header, and its lines with their signs."""
    groups: list[list[Edit]] = []
    for edit in edits:
        if groups and edit.start - groups[-1][-1].end <= 2 * context:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        first, last = group[0], group[-1]
        before, after = min(context, first.start), min(context, len(old) - last.end)
        lines: list[tuple[str, T]] = []
        position = first.start - before
        for edit in group:
            lines += [(" ", line) for line in old[position : edit.start]]
            lines += [("-", line) for line in old[edit.start : edit.end]]
            lines += [("+", line) for line in new[edit.new_start : edit.new_end]]
            position = edit.end
        lines += [(" ", line) for line in old[position : position + after]]
        old_span = _span(first.start - before, last.end + after)
        new_span = _span(first.new_start - before, last.new_end + after)
        yield f"@@ -{old_span} +{new_span} @@", lines


def diff_lines(before: str, after: str, context: int, most_lines: float = math.inf) -> list[str]:
    """The hunks of a unified diff, without the two lines that name the files.

    If the two texts together have more than `most_lines`, they are not compared, and the diff
    replaces every line.
    """
    old = before.removesuffix("\n").split("\n")
    new = after.removesuffix("\n").split("\n")
    too_long = len(old) + len(new) > most_lines
    edits = [Edit(0, len(old), 0, len(new))] if too_long else edits_between(old, new)
    found = []
    for header, lines in hunks(old, new, edits, context):
        found += [header, *(sign + line for sign, line in lines)]
    return found


def edit_as_patch(written: str, edited: str) -> str:
    """An operator's edit of a block as a unified diff. It is empty if no line changed."""
    lines = diff_lines(written, edited, context=3)
    return "\n".join(["--- as written", "+++ as run", *lines]) if lines else ""


def _span(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"


def _matches(old: Sequence[T], new: Sequence[T]) -> list[_Pair]:
    pairs: list[_Pair] = []
    steps_left = _SPARE_STEPS + _STEPS_FOR_A_LINE * (len(old) + len(new))
    x = y = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        while x < old_end and y < new_end and steps_left > 0:
            found, (x, y), steps = _search(old, new, Edit(x, old_end, y, new_end), steps_left)
            pairs += found
            steps_left -= steps
        pairs.append((old_end, new_end))
        x, y = old_end + 1, new_end + 1
    return pairs[:-1]


def _anchors(old: Sequence[T], new: Sequence[T]) -> list[_Pair]:
    """The longest series of lines that stand once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: y for y, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    old_place = {places[line]: x for x, line in enumerate(old) if line in places}
    ends: list[int] = []  # for each length, the lowest place at which such a series ends
    previous: dict[int, int] = {}
    for y in old_place:
        length = bisect.bisect_left(ends, y)
        previous[y] = ends[length - 1] if length else -1
        ends[length : length + 1] = [y]
    series = []
    y = ends[-1] if ends else -1
    while y >= 0:
        series.append((old_place[y], y))
        y = previous[y]
    return series[::-1]


def _search(
    old: Sequence[T], new: Sequence[T], stretch: Edit, most_steps: int
) -> tuple[list[_Pair], _Pair, int]:
    """Myers' search from the start of a stretch: its matches, how far it got, and its steps."""
    start, end, new_start, new_end = stretch
    # For each number of differing lines, and each diagonal (x - y): the x that a path reaches,
    # the x at which its last run of equal lines began, and the diagonal that it came from.
    rounds: list[dict[int, tuple[int, int, int]]] = []
    entries = {start - new_start: (start, 0)}
    steps = 0
    while True:
        reached = {}
        for diagonal, (began, origin) in entries.items():
            x = began
            while x < end and x - diagonal < new_end and old[x] == new[x - diagonal]:
                x += 1
            reached[diagonal] = (x, began, origin)
            steps += 1 + x - began
        rounds.append(reached)
        best = max(reached, key=lambda diagonal: 2 * reached[diagonal][0] - diagonal)
        furthest = (reached[best][0], reached[best][0] - best)
        if furthest == (end, new_end) or len(rounds) > _DEEPEST_SEARCH or steps > most_steps:
            break
        entries = {k + 1: (x + 1, k) for k, (x, _, _) in reached.items() if x < end}
        for k, (x, _, _) in reached.items():
            if x - k < new_end and (k - 1 not in entries or entries[k - 1][0] <= x):
                entries[k - 1] = (x, k)
    pairs = []
    for reached in reversed(rounds):
        x, began, origin = reached[best]
        pairs += [(n, n - best) for n in reversed(range(began, x))]
        best = origin
    return pairs[::-1], furthest, steps


def _slid_down(edits: list[Edit], old: Sequence[T], new: Sequence[T]) -> list[Edit]:
    """Lines that are added or removed among equal ones are put as late as they can be.

    Two texts with the same edit then have it in the same place, which a merge relies on.
    """
    slid: list[Edit] = []
    for number, (start, end, new_start, new_end) in enumerate(edits):
        if slid and slid[-1].end == start:
            start, _, new_start, _ = slid.pop()
        limit = edits[number + 1].start if number + 1 < len(edits) else len(old)
        while end < limit and (
            (start == end and new[new_start] == new[new_end])
            or (new_start == new_end and old[start] == old[end])
        ):
            start, end, new_start, new_end = start + 1, end + 1, new_start + 1, new_end + 1
        slid.append(Edit(start, end, new_start, new_end))
    return slid
