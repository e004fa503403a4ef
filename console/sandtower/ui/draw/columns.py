"""Cells laid out in columns that give way as the width shrinks."""

from collections.abc import Sequence
from dataclasses import dataclass

from sandtower.ui.draw.line import Line, Span, elide, fit, measure


@dataclass(frozen=True)
class Column:
    """One column of a table, and how it shares the width with the others."""

    title: str
    width: int  # the least
    grow: int = 0  # its share of the spare width
    right: bool = False
    tagged: bool = False  # a cell's first span gives way to the rest
    elided: bool = False  # a long cell loses its middle, since its end tells it from the others
    needs: int = 0  # left out of a table narrower than this


def widths(columns: Sequence[Column], width: int) -> list[int]:
    """Each column's width, which is 0 for one that is left out."""
    sizes = [column.width if width >= column.needs else 0 for column in columns]
    spare = width - sum(size + 1 for size in sizes if size) + 1
    growing = [n for n, column in enumerate(columns) if column.grow and sizes[n]]
    shares = sum(columns[n].grow for n in growing)
    for n in growing:
        extra = spare * columns[n].grow // shares
        sizes[n] = max(sizes[n] + extra, 1)
        spare, shares = spare - extra, shares - columns[n].grow
    return sizes


def lay_out(cells: Sequence[Line], columns: Sequence[Column], sizes: Sequence[int]) -> Line:
    line: Line = []
    for cell, column, size in zip(cells, columns, sizes, strict=True):
        if column.tagged and measure(cell) > size:
            tags = cell[1:]
            while len(tags) > 1 and measure(tags) > size // 2:
                tags.pop()
            cell = elide(cell[:1], size - measure(tags)) + tags
        elif column.elided and size:
            cell = elide(cell, size)
        if size:
            line += [*fit(cell, size, column.right), Span(" ")]
    return line[:-1]
