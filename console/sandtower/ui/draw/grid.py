"""A Markdown table, fitted to whatever width it is drawn at."""

from functools import cached_property

from rich.cells import cell_len

from sandtower.core.prose import Alignment
from sandtower.ui.draw.line import (
    Line,
    Span,
    excerpt,
    fit,
    join,
    measure,
    plain,
    reach,
    shorten,
    wrap,
)
from sandtower.ui.draw.rows import Row

_GAP = " │ "
_LONGEST_WHOLE = 20  # A word of up to this many cells, such as a number, is never broken.
_LONGEST_LABEL = 40


class GridLayout:
    """Cells wrap within their columns. Where they cannot, each row is a list of labelled values."""

    def __init__(self, cells: list[list[Line]], alignments: list[Alignment]) -> None:
        self.cells = cells
        self._alignments = alignments
        self._fitted: tuple[int, list[int] | None] = (0, None)

    def lines(self, index: int, width: int) -> list[Line]:
        if self._fitted[0] != width:
            self._fitted = width, self._widths(width)
        if (widths := self._fitted[1]) is None:
            return self._labelled(index, width)
        row = self.cells[index] + [[]] * (len(widths) - len(self.cells[index]))
        columns = [_wrapped(cell, size) for cell, size in zip(row, widths, strict=True)]
        lines = [
            join(
                (
                    _aligned(column[y] if y < len(column) else [], size, alignment)
                    for column, size, alignment in zip(
                        columns, widths, self._alignments, strict=True
                    )
                ),
                _GAP,
            )
            for y in range(max(map(len, columns)))
        ]
        rule = [Span("─┼─".join("─" * size for size in widths), "faint")]
        return lines if index else [*lines, rule]

    @cached_property
    def _needs(self) -> tuple[list[int], list[int]]:
        """The least and the most that each column can use."""
        least, most = [2] * len(self._alignments), [1] * len(self._alignments)
        for row in self.cells:
            for column, cell in enumerate(row):
                word = max(map(cell_len, plain(cell).split(" ")))
                least[column] = max(least[column], min(word, _LONGEST_WHOLE))
                most[column] = max(most[column], measure(cell))
        return list(map(min, least, most)), most

    def _widths(self, width: int) -> list[int] | None:
        least, most = self._needs
        spare = width - len(_GAP) * (len(least) - 1) - sum(least)
        if spare < 0:
            return None
        # The columns that lack least are served first, so that few of them wrap.
        widths = list(least)
        by_lack = sorted(range(len(least)), key=lambda column: most[column] - least[column])
        for served, column in enumerate(by_lack):
            given = min(most[column] - least[column], spare // (len(least) - served))
            widths[column] += given
            spare -= given
        return widths

    def _labelled(self, index: int, width: int) -> list[Line]:
        header = self.cells[0]
        if index == 0:
            return wrap(join(header, _GAP), width)
        lines: list[Line] = [[Span("─" * min(width, 12), "faint")]]
        for label, value in zip(header, self.cells[index], strict=False):
            name = [Span(f"{plain(shorten(label, _LONGEST_LABEL))}: ", "dim")] if label else []
            lines += wrap([*name, *value], width)
        return lines


class GridRow(Row):
    """One row of a table. Its `body` is only what a search reads."""

    def __init__(self, layout: GridLayout, index: int, gutter: Line, hang: Line) -> None:
        super().__init__(join(layout.cells[index], _GAP), gutter, hang)
        self._layout, self._index = layout, index

    def parts(self, room: int) -> list[Line]:
        return self._layout.lines(self._index, room)


def _wrapped(cell: Line, width: int) -> list[Line]:
    """A word that fills the column is followed by a space, which must not start a line."""
    lines: list[Line] = []
    text, start = plain(cell), 0
    while start < len(text):
        stop = max(reach(text, start, width), start + 1)
        if stop < len(text) and (space := text.rfind(" ", start, stop + 1)) > start:
            stop = space
        lines.append(excerpt(cell, start, stop))
        start = stop + (text[stop : stop + 1] == " ")
    return lines or [[]]


def _aligned(line: Line, width: int, alignment: Alignment) -> Line:
    if alignment == "center":
        line = [Span(" " * ((width - measure(line)) // 2)), *line]
    return fit(line, width, right=alignment == "right")
