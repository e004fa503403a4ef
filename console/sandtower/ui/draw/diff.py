"""What changed between two versions of a block."""

from dataclasses import replace
from functools import cached_property

from sandtower.core.diffs import diff_lines
from sandtower.ui.draw.line import Line, tint
from sandtower.ui.draw.rows import Listing, Row

_MOST_LINES = 2000  # Comparing more than this would hold up a keystroke.
_INKS = {"+": "added", "-": "removed"}


class Diff:
    """A section of rows that shows an edit. The texts are compared when it is first drawn."""

    def __init__(self, before: str, after: str, gutter: Line | None = None) -> None:
        self._before, self._after = before, after
        self._gutter = gutter or []

    @cached_property
    def _lines(self) -> list[str]:
        hunks = diff_lines(self._before, self._after, context=1, most_lines=_MOST_LINES)
        # The first hunk needs no mark, and a later one only shows that lines were skipped.
        return [" ⋯" if line.startswith("@@") else line for line in hunks[1:]]

    @cached_property
    def _listing(self) -> Listing:
        return Listing("\n".join(self._lines) or "no change", gutter=self._gutter)

    @cached_property
    def summary(self) -> str:
        added = sum(line.startswith("+") for line in self._lines)
        removed = sum(line.startswith("-") for line in self._lines)
        return f"+{added} -{removed}" if self._lines else "no change"

    def __len__(self) -> int:
        return len(self._listing)

    def __getitem__(self, index: int) -> Row:
        row = self._listing[index]
        sign = self._lines[self._listing.line_of(index)][0] if self._lines else ""
        return replace(row, body=tint(row.body, _INKS.get(sign, "dim")))
