"""Long text as rows that are styled only when someone looks at them."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Protocol

from sandtower.core.glyphs import spelled_for
from sandtower.core.text import has_hidden, is_hidden
from sandtower.core.units import plural
from sandtower.ui.draw.line import Line, Span, measure, spread, wrap
from sandtower.ui.draw.syntax import Token, highlight

# A longer line becomes several rows, so that showing a part of it costs only that part.
_PIECE = 2000
_ROWS_KEPT = 300
ENCODING = sys.__stderr__.encoding if sys.__stderr__ else "utf-8"  # Textual draws there.


@dataclass(slots=True)
class Row:
    """One paragraph, before it is wrapped."""

    body: Line = field(default_factory=list)
    gutter: Line = field(default_factory=list)
    hang: Line | None = None  # the gutter of its later lines; blank unless given
    right: Line = field(default_factory=list)
    words: bool = True
    _wrapped: tuple[int, list[Line]] = field(default=(0, []), init=False, compare=False)

    def lines(self, width: int) -> list[Line]:
        if self._wrapped[0] != width:
            self._wrapped = width, self._wrap(width)
        return self._wrapped[1]

    def parts(self, room: int) -> list[Line]:
        """Its lines, without their gutters."""
        parts = wrap(self.body, room, self.words)
        if self.right:
            if measure(parts[-1]) + measure(self.right) >= room:
                parts.append([])
            parts[-1] = spread(parts[-1], self.right, room)
        return parts

    def _wrap(self, width: int) -> list[Line]:
        indent = measure(self.gutter)
        parts = self.parts(max(width - indent, 1))
        hang = [Span(" " * indent)] if self.hang is None else self.hang
        return [(hang if n else self.gutter) + part for n, part in enumerate(parts)]


class Section(Protocol):
    """A run of paragraphs. A plain list will do."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Row: ...


@dataclass(eq=False)
class Listing:
    """Prose, code or output of any size."""

    text: str
    ink: str = ""
    gutter: Line = field(default_factory=list)
    language: str | None = None
    numbered: bool = False
    flagged: Mapping[int, str] = field(default_factory=dict)  # inks for some line numbers
    words: bool = False
    _rows: dict[int, Row] = field(default_factory=dict, init=False)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def _pieces(self) -> list[tuple[int, int]] | None:
        """Each row's line and offset, unless rows and lines are the same."""
        if max(map(len, self._lines)) <= _PIECE:
            return None
        lines = enumerate(self._lines)
        return [(n, at) for n, line in lines for at in range(0, len(line) or 1, _PIECE)]

    @cached_property
    def _tokens(self) -> list[list[Token]] | None:
        if self.language is None or self._pieces:
            return None
        return highlight(self.text, self.language)

    @property
    def line_count(self) -> int:
        return len(self._lines)

    def line_of(self, index: int) -> int:
        return self._pieces[index][0] if self._pieces else index

    def may_hold(self, needle: str) -> bool:
        """A quick look for lower-case text, which spares a search the rows."""
        return needle in self.text.lower()

    def source(self, index: int, overlap: int = 0) -> str:
        number, at = self._pieces[index] if self._pieces else (index, 0)
        return self._lines[number][at : at + _PIECE + overlap]

    def __len__(self) -> int:
        return len(self._pieces or self._lines)

    def __getitem__(self, index: int) -> Row:
        if index not in self._rows:
            if len(self._rows) > _ROWS_KEPT:
                self._rows.clear()
            self._rows[index] = self._row(index)
        return self._rows[index]

    def _row(self, index: int) -> Row:
        tokens = self._tokens[index] if self._tokens else [(self.source(index), self.ink)]
        if self.numbered:
            tokens = [(spelled_for(text, ENCODING), ink) for text, ink in tokens]
        body = [span for text, ink in tokens for span in expose(text, ink)]
        if not self.numbered:
            return Row(body, self.gutter, self.gutter, words=self.words)
        number, at = self._pieces[index] if self._pieces else (index, 0)
        digits = max(len(str(self.line_count)), 2)
        ink = self.flagged.get(number + 1)
        hang = [*self.gutter, Span(f"{'↪':>{digits}} │ ", "faint")]
        label = [Span(f"{number + 1:>{digits}} ", ink or "dim"), Span("│ ", ink or "faint")]
        return Row(body, hang if at else self.gutter + label, hang, words=False)


class Fold:
    """A listing that shows only its first and last rows until it is opened."""

    def __init__(self, listing: Listing, head: int, tail: int = 0, log: str | None = None) -> None:
        self.listing = listing
        self.log = log  # names the full text, while the listing holds only a part of it
        self.lines = 0  # in the full text
        self.open = False
        self._head, self._tail = head, tail

    @cached_property
    def foldable(self) -> bool:
        kept = self._head + self._tail
        return bool(self.log) or len(self.listing) > kept + 2 or len(self.listing.text) > 400 * kept

    @property
    def closed(self) -> bool:
        return self.foldable and not self.open

    def __len__(self) -> int:
        return sum(self._ends()) + 1 if self.closed else len(self.listing)

    def __getitem__(self, index: int) -> Row:
        if not self.closed:
            return self.listing[index]
        head, tail = self._ends()
        if index != head:
            return self.listing[index if index < head else len(self.listing) - len(self) + index]
        more = max(self.lines, self.listing.line_count) - head - tail
        label = plural(more, "more line") if more > 1 else "more"
        return Row([Span(f"⋯ {label}", "accent")], self.listing.gutter)

    def _ends(self) -> tuple[int, int]:
        rows = len(self.listing)
        if len(self.listing.text) > 400 * rows:
            return (1, 0) if self._head else (0, 1)
        head = min(self._head, rows)
        return head, min(self._tail, rows - head)


def expose(text: str, ink: str) -> Line:
    """Hidden characters get an ink of their own, so that text cannot pass for their marks."""
    if not has_hidden(text):
        return [Span(text, ink)]
    runs = groupby(text, is_hidden)
    return [Span("".join(run), "hidden" if hidden else ink) for hidden, run in runs]


def subheading(text: str) -> list[Row]:
    return [Row(), Row([Span(text, "bold")])]


def labelled(facts: Mapping[str, str | None], indent: int = 10) -> list[Row]:
    """A row for each fact that has a value, after its label."""
    return [
        Row([Span(value[:_PIECE])], [Span(f"{label:<{indent - 1}} ", "dim")])
        for label, value in facts.items()
        if value
    ]
