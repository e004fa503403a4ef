"""A model's prose, with its Markdown rendered."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import assert_never

from sandtower.core import prose
from sandtower.core.emphasis import TextStyle, stretches
from sandtower.ui.draw.grid import GridLayout, GridRow
from sandtower.ui.draw.line import Line, Span, plain
from sandtower.ui.draw.rows import Listing, Row, expose

# Makes a row, given the gutter of its first line and that of its later ones.
RowMaker = Callable[[Line, Line], Row]

_INKS: dict[TextStyle, str] = {"strong": "bold", "em": "italic", "code": "name", "address": "dim"}
_HEADING_INKS = {1: "bold underline", 2: "bold underline"}
_QUOTE_BAR = Span("┃ ", "faint")


class ProseListing(Listing):
    """Its `text` stays the source, for copying. It is parsed when it is first looked at."""

    @cached_property
    def _plan(self) -> list[tuple[RowMaker, Line, Line]] | None:
        """None for a text that is shown as it was written."""
        blocks = prose.parse_prose(self.text)
        return list(_rows(blocks, self.gutter, self.gutter)) if blocks else None

    @property
    def line_count(self) -> int:
        return len(self._plan) if self._plan else super().line_count

    def may_hold(self, needle: str) -> bool:
        source = self.text.lower()
        return all(word in source for word in re.findall("[a-z0-9]+", needle))

    def source(self, index: int, overlap: int = 0) -> str:
        return plain(self[index].body) if self._plan else super().source(index, overlap)

    def __len__(self) -> int:
        return len(self._plan) if self._plan else super().__len__()

    def _row(self, index: int) -> Row:
        if not self._plan:
            return super()._row(index)
        make, gutter, hang = self._plan[index]
        return make(gutter, hang)


class _DividerRow(Row):
    def parts(self, room: int) -> list[Line]:
        return [[Span("─" * room, "faint")]]


def _rows(
    blocks: list[prose.ProseBlock], gutter: Line, hang: Line
) -> Iterator[tuple[RowMaker, Line, Line]]:
    """`gutter` is for the very first line, and `hang` for all the others."""
    for block in blocks or [prose.Gap()]:
        if isinstance(block, prose.Quotation):
            yield from _rows(block.blocks, [*gutter, _QUOTE_BAR], [*hang, _QUOTE_BAR])
        elif isinstance(block, prose.ItemList):
            width = max(len(marker) for marker, _ in block.items)
            for marker, item in block.items:
                bullet = Span(f"{marker:>{width}} ", "dim")
                yield from _rows(item, [*gutter, bullet], [*hang, Span(" " * bullet.cells)])
                gutter = hang
        else:
            for make in _makers(block):
                yield make, gutter, hang
                gutter = hang
        gutter = hang


def _makers(
    block: prose.ProseParagraph
    | prose.ProseHeading
    | prose.Verbatim
    | prose.Grid
    | prose.Divider
    | prose.Gap,
) -> list[RowMaker]:
    match block:
        case prose.ProseParagraph():
            return [partial(_text_row, line, "") for line in block.lines]
        case prose.ProseHeading():
            ink = _HEADING_INKS.get(block.level, "bold")
            return [partial(_text_row, line, ink) for line in block.lines]
        case prose.Verbatim():
            return [partial(Row, expose(line, "")) for line in block.lines]
        case prose.Grid():
            layout = cache(partial(_layout, block))
            return [partial(_grid_row, layout, index) for index in range(len(block.rows))]
        case prose.Divider():
            return [partial(_DividerRow, [])]
        case prose.Gap():
            return [partial(Row, [])]
    assert_never(block)


def _text_row(text: str, ink: str, gutter: Line, hang: Line) -> Row:
    return Row(_styled(text.rstrip(" "), ink), gutter, hang)


def _grid_row(layout: Callable[[], GridLayout], index: int, gutter: Line, hang: Line) -> Row:
    return GridRow(layout(), index, gutter, hang)


def _layout(grid: prose.Grid) -> GridLayout:
    cells = [
        [_styled(cell, "" if index else "bold") if cell else [] for cell in row]
        for index, row in enumerate(grid.rows)
    ]
    return GridLayout(cells, grid.alignments)


def _styled(text: str, ink: str) -> Line:
    return [
        span
        for part in stretches(text)
        for span in expose(part.text, " ".join([ink, *(_INKS[s] for s in part.styles)]).strip())
    ]
