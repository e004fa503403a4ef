"""Plain columns, which read well on a terminal and stay easy to grep."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Sequence

from sandtower.cli.output import show
from sandtower.core.text import one_line, visible

Row = Sequence[str]

VERDICTS = {True: "ok", False: "FAIL", None: "n/a"}  # of a check

_GAP = "  "
_NARROWEST = 24


def show_table(header: Row, rows: Iterable[Row]) -> None:
    """A title that starts with `>` aligns its column right. Only the last column may wrap."""
    titles = [title.removeprefix(">") for title in header]
    body = [[*(one_line(cell, 120) for cell in row[:-1]), row[-1]] for row in rows]
    lines = [titles, *body] if any(titles) else body
    widths = [max((_width(line[n]) for line in lines), default=0) for n in range(len(header) - 1)]
    indent = sum(widths) + len(_GAP) * len(widths)
    for *cells, last in lines:
        padded = [
            _pad(cell, width, right=title.startswith(">"))
            for cell, width, title in zip(cells, widths, header, strict=False)
        ]
        wrapped = ("\n" + " " * indent).join(_wrap(last, indent))
        show(_GAP.join([*padded, wrapped]).rstrip())


def show_fields(fields: Iterable[tuple[str, str | None]]) -> None:
    """Names and values, without those that have no value."""
    show_table(("", ""), [(name, value) for name, value in fields if value])


def or_dash(figure: float | None, describe: Callable[[float], str]) -> str:
    return "-" if figure is None else describe(figure)


def timestamp(at: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(pattern, time.localtime(at))


def _wrap(text: str, indent: int) -> list[str]:
    lines = visible(text).strip("\n").split("\n")
    room = shutil.get_terminal_size().columns - indent
    if not sys.stdout.isatty() or room < _NARROWEST:
        return lines
    wrapper = textwrap.TextWrapper(room, break_on_hyphens=False, break_long_words=False)
    return [piece for line in lines for piece in wrapper.wrap(line) or [""]]


def _pad(cell: str, width: int, *, right: bool) -> str:
    padding = " " * (width - _width(cell))
    return padding + cell if right else cell + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    # Loading Rich would slow the start of every command, and most tables do not need it.
    from rich.cells import cell_len

    return cell_len(text)
