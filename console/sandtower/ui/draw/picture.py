"""A picture's place in a text. It has its height before its image has been read."""

from typing import Literal, NamedTuple

from sandtower.core.pictures import Picture
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.line import Line, Span, elide, measure
from sandtower.ui.draw.rows import Row

_CELL_SHAPE = 2  # A cell is about twice as high as it is wide.
_USUAL_SIZE = 640, 480
_SMALLEST_CELL = 4  # pixels across, so that an icon is not blown up to fill the pane


class Canvas(NamedTuple):
    """The most cells that a picture may take, and what the terminal can show in them."""

    columns: int
    rows: int
    colours: Literal["many", "16", "none"] = "many"
    unicode: bool = True


class Drawing(NamedTuple):
    """A picture as lines, or why it cannot be drawn."""

    lines: list[Line]
    problem: str | None = None


def fitted(width: int, height: int, canvas: Canvas) -> tuple[int, int]:
    """The columns and the rows that an image of this many pixels takes."""
    scale = min(canvas.columns / width, canvas.rows * _CELL_SHAPE / height, 1 / _SMALLEST_CELL)
    return max(round(width * scale), 1), max(round(height * scale / _CELL_SHAPE), 1)


def caption(picture: Picture) -> Line:
    return [
        Span(one_line(picture.path, 300), "bold"),
        Span(f"  {format_size(picture.size)}", "dim"),
    ]


class PictureSection:
    """The rows of a picture, with its name under them. Its pane calls `show` before each view."""

    def __init__(self, picture: Picture, gutter: Line) -> None:
        self.picture = picture
        self.problem = picture.refusal
        self._gutter = gutter
        self._canvas = Canvas(1, 1)
        self._lines: list[Line] = []
        self._keys: Line = []

    def show(self, canvas: Canvas, drawing: Drawing | None, keys: Line) -> None:
        self._canvas, self._keys = canvas, keys
        self._lines = drawing.lines if drawing else []
        if drawing:
            self.problem = drawing.problem

    def __len__(self) -> int:
        if self.problem:
            return 1
        size = self.picture.width, self.picture.height
        return fitted(*(size if all(size) else _USUAL_SIZE), self._canvas)[1] + 1

    def __getitem__(self, index: int) -> Row:
        if self.problem:
            return Row([*caption(self.picture), Span(f"  {self.problem}", "dim")], self._gutter)
        if index == len(self) - 1:
            keys = [Span("  "), *self._keys]
            name = elide(caption(self.picture), max(self._canvas.columns - measure(keys), 12))
            return Row([*name, *keys], self._gutter)
        return Row(self._lines[index] if index < len(self._lines) else [], self._gutter)
