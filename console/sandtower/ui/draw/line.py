"""A line of styled text, and the ways to fit it to a width."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from rich.cells import cell_len, chop_cells

from sandtower.core.text import visible


@dataclass(slots=True)
class Span:
    """Text in one style. It is sanitised as it is made, and is never read as markup."""

    text: str
    ink: str = ""  # names from the palette, separated by spaces
    click: str = ""  # what a click does: an action's name, or an action of the widget itself
    cells: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if not (self.text.isascii() and self.text.isprintable()):
            self.text = _flatten(self.text)
        self.cells = cell_len(self.text)


Line = list[Span]


@lru_cache(2048)
def _flatten(text: str) -> str:
    return visible(text).replace("\t", "    ").replace("\n", " ")


def plain(line: Line) -> str:
    return "".join([span.text for span in line])


def measure(line: Line) -> int:
    return sum([span.cells for span in line])


def tint(line: Line, ink: str) -> Line:
    return [Span(span.text, f"{span.ink} {ink}", span.click) for span in line]


def join(parts: Iterable[Line], gap: str = "  ") -> Line:
    line: Line = []
    for part in parts:
        if part:
            if line:
                line.append(Span(gap, "faint"))
            line += part
    return line


def excerpt(line: Line, start: int, stop: int) -> Line:
    """The characters from `start` to `stop`, with their styles."""
    kept, at = [], 0
    for span in line:
        if text := span.text[max(start - at, 0) : stop - at]:
            kept.append(span if text == span.text else Span(text, span.ink, span.click))
        at += len(span.text)
        if at >= stop:
            break
    return kept


def shorten(line: Line, width: int) -> Line:
    if measure(line) <= width:
        return line
    if width <= 0:
        return []
    kept = excerpt(line, 0, reach(plain(line), 0, width - 1))
    return [*kept, Span("…", kept[-1].ink if kept else "")]


def elide(line: Line, width: int) -> Line:
    """Shortened in the middle, since the names of a batch often differ only at the end."""
    if measure(line) <= width or width < 6:
        return shorten(line, width)
    text = plain(line)
    tail = excerpt(line, len(text) - reach(text[::-1], 0, width // 2 - 1), len(text))
    return shorten(line, width - measure(tail)) + tail


def fit(line: Line, width: int, right: bool = False) -> Line:
    """Exactly `width` cells: padded, or shortened with an ellipsis."""
    spare = width - measure(line)
    if spare < 0:
        line = shorten(line, width)
        spare = width - measure(line)
    if spare <= 0:
        return line
    return [Span(" " * spare), *line] if right else [*line, Span(" " * spare)]


def spread(left: Line, right: Line, width: int) -> Line:
    """`left` and `right` at the two ends of a line. `left` gives way first."""
    right = shorten(right, width)
    room = width - measure(right)
    return fit(shorten(left, room - 1 if right else room), room) + right


def wrap(line: Line, width: int, words: bool = True) -> list[Line]:
    """Every character of `line`, on as many lines as it takes."""
    if measure(line) <= width:
        return [line]
    return [excerpt(line, start, stop) for start, stop in _breaks(plain(line), width, words)]


def centre(lines: list[Line], width: int, height: int) -> list[Line]:
    wrapped = [part for line in lines for part in wrap(line, width)]
    above: list[Line] = [[]] * max((height - len(wrapped)) // 2, 0)
    return above + [[Span(" " * ((width - measure(line)) // 2)), *line] for line in wrapped]


def mark(line: Line, needle: str, ink: str) -> Line:
    """Add `ink` wherever the lower-case `needle` occurs."""
    text = plain(line)
    haystack = text.lower()
    marked: Line = []
    at = 0
    while len(haystack) == len(text) and (found := haystack.find(needle, at)) >= 0:
        marked += excerpt(line, at, found) + tint(excerpt(line, found, found + len(needle)), ink)
        at = found + len(needle)
    return marked + excerpt(line, at, len(text)) if at else line


def _breaks(text: str, width: int, words: bool) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        stop = max(reach(text, start, width), start + 1)
        if words and stop < len(text) and (space := text.rfind(" ", start, stop)) > start:
            stop = space + 1
        yield start, stop
        start = stop


def reach(text: str, start: int, cells: int) -> int:
    """The end of the longest run from `start` that fits in `cells`."""
    if cells <= 0:
        return start
    # Rich chops all that it is given, so it gets little more than one line can hold.
    ahead = text[start : start + 4 * cells]
    chopped = chop_cells(ahead, cells)
    return start + len(chopped[0] if chopped else ahead)
