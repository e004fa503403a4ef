"""Sharing the lines of a pane among its parts, and folding a text into its share."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from sandtower.core.text import visible
from sandtower.ui.draw.line import Line, Span, excerpt, measure, plain, shorten, wrap

K = TypeVar("K")

FOLD = " ⋯ "


class Claim(NamedTuple):
    """The lines that a part could fill, and how many it gets for each that a weight of 1 gets."""

    lines: int
    weight: float


def share(room: int, claims: Mapping[K, Claim]) -> dict[K, int]:
    """Each part gets one line before any gets two, in the order of the claims."""
    given = dict.fromkeys(claims, 0)
    for _ in range(room):
        if not (hungry := [key for key, claim in claims.items() if given[key] < claim.lines]):
            break
        given[min(hungry, key=lambda key: given[key] / claims[key].weight)] += 1
    return given


def flattened(text: str, most: int = 8000) -> str:
    """On one line, and no longer than a pane could show of its two ends."""
    text = " ".join(text.split())
    return visible(text if len(text) <= 2 * most else f"{text[:most]}{FOLD}{text[-most:]}")


@lru_cache(64)
def folded(text: str, ink: str, width: int, most: int) -> tuple[list[Line], bool]:
    """A flattened text in at most `most` lines, and whether its middle had to be left out."""
    if most <= 0 or width <= 0:
        return [], bool(text)
    start = wrap([Span(text[: (most + 1) * width], ink)], width)
    if len(start) <= most and len(text) <= (most + 1) * width:
        return start, False
    mark = Span(FOLD, "accent bold")
    if most == 1:
        head = _head([Span(text[:width], ink)], (width - mark.cells) // 2)
        return [
            shorten(
                [*head, mark, *_tail(text, ink, width - mark.cells - measure(head), 1)[0]], width
            )
        ], True
    kept = most // 2
    last = _head(start[kept - 1], width - mark.cells)
    return [
        *start[: kept - 1],
        shorten([*last, mark], width),
        *_tail(text, ink, width, most - kept),
    ], True


def _head(line: Line, width: int) -> Line:
    first = wrap(line, max(width, 1))[0]
    return excerpt(first, 0, len(plain(first).rstrip()))


def _tail(text: str, ink: str, width: int, most: int) -> list[Line]:
    """As much of the end as fits, from the start of a word where there is one."""
    width = max(width, 1)
    text = text[-most * width - 1 :]
    while True:
        space = text.find(" ", 0, min(width // 2, len(text) - 1))
        text = text[space + 1 :] if space >= 0 else text[max(len(text) // 40, 1) :]
        if len(lines := wrap([Span(text, ink)], width)) <= most:
            return lines
