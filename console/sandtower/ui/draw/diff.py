"""What changed between two versions of a block."""

import difflib
from dataclasses import replace
from functools import cached_property

from sandtower.ui.draw.line import Line, tint
from sandtower.ui.draw.rows import Listing, Row

_MOST_LINES = 2000  # comparing takes quadratic time
_INKS = {"+": "added", "-": "removed"}


class Diff:
    def __init__(self, before: str, after: str, gutter: Line | None = None) -> None:
        self._before, self._after = before, after
        self._gutter = gutter or []

    @cached_property
    def _lines(self) -> list[str]:
        old, new = (text.removesuffix("\n").split("\n") for text in (self._before, self._after))
        if len(old) + len(new) > _MOST_LINES:
            return [f"-{line}" for line in old] + [f"+{line}" for line in new]
        hunks = list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]
        return [" ⋯" if line.startswith("@@") else line for line in hunks]

    @cached_property
    def _listing(self) -> Listing:
        return Listing("\n".join(self._lines) or "no change", gutter=self._gutter)

    @cached_property
    def summary(self) -> str:
        added, removed = (sum(line[0] == sign for line in self._lines) for sign in "+-")
        return f"+{added} -{removed}" if self._lines else "no change"

    def __len__(self) -> int:
        return len(self._listing)

    def __getitem__(self, index: int) -> Row:
        row = self._listing[index]
        sign = self._lines[self._listing.line_of(index)][0] if self._lines else ""
        return replace(row, body=tint(row.body, _INKS.get(sign, "dim")))
