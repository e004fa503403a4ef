"""A window on sections of rows.

Its position is a place in the text, not a line number, so nothing outside the window is ever
wrapped or measured, and a long document opens as fast as a short one.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sandtower.ui.draw.line import Line, plain
from sandtower.ui.draw.rows import Fold, Listing, Section


class Place(NamedTuple):
    """A wrapped line of a paragraph of a section."""

    section: int = 0
    row: int = 0
    line: int = 0


class Viewport:
    """What is in view of a text. With `follow`, it keeps to the end until it is scrolled up."""

    def __init__(self, sections: list[Section] | None = None, follow: bool = False) -> None:
        self.sections = sections or []
        self.top = Place()
        self.following = self._follows = follow
        self.shown: list[Place] = []
        self.below: Place | None = None  # the first line under the window
        self.needle = ""  # what is searched for, in lower case
        self.found: Place | None = None  # its latest match
        self._width, self.height = 80, 1

    def view(self, width: int, height: int) -> list[Line]:
        self._width, self.height = width, max(height, 1)
        found = [] if self.following else list(islice(self._from(self.top), self.height + 1))
        if len(found) <= self.height:
            self.top = self._back(self._end, self.height)
            found = list(islice(self._from(self.top), self.height))
        self.below = found.pop()[0] if len(found) > self.height else None
        self.shown = [place for place, _ in found]
        return [line for _, line in found]

    def move(self, lines: int) -> None:
        if lines < 0:
            top = self._back(self.top, -lines)
            self.following = self.following and top == self.top
            self.top = top
            return
        ahead = [place for place, _ in islice(self._from(self.top), lines + self.height + 1)]
        if len(ahead) > lines + self.height:
            self.top = ahead[lines]
        else:
            self.to_end()

    def to_end(self) -> None:
        self.top = self._back(self._end, self.height)
        self.following = self._follows

    def go(self, place: Place, margin: int = 0) -> None:
        self.top, self.following = self._back(place, margin), False

    def prepend(self, sections: list[Section]) -> None:
        """Put sections in front, and stay on the same text."""
        self.sections[:0] = sections
        self.make_way(0, len(sections))

    def make_way(self, index: int, count: int) -> None:
        """Stay on the same text, now that `count` sections have been put in at `index`."""
        self.shown = []
        if self.top.section >= index:
            self.top = self.top._replace(section=self.top.section + count)
        if self.found and self.found.section >= index:
            self.found = self.found._replace(section=self.found.section + count)

    def extent(self) -> tuple[float, float] | None:
        """Roughly where the window starts and ends, from 0 to 1. None if everything fits."""
        if not self.shown or (self.below is None and self._back(self.top, 1) == self.top):
            return None
        end = 1.0 if self.below is None else self._fraction(self.below)
        return self._fraction(self.shown[0]), end

    def find(self, needle: str, start: Place, step: int) -> Place | None:
        """The nearest row after (1) or before (-1) `start` that holds the lower-case `needle`.

        A fold that hides the row is opened.
        """
        stop = len(self.sections) if step > 0 else -1
        for index in range(min(start.section, len(self.sections) - 1), stop, step):
            section = self.sections[index]
            text = section.listing if isinstance(section, Fold) else section
            if isinstance(text, Listing) and not text.may_hold(needle):
                continue
            rows = range(len(text))
            if index == start.section:
                rows = rows[start.row + 1 :] if step > 0 else rows[: start.row]
            for row in rows[::step]:
                if needle in _source(text, row, len(needle) - 1).lower():
                    if isinstance(section, Fold):
                        section.open = True
                    return Place(index, row, self._line_with(needle, index, row))
        return None

    @property
    def _end(self) -> Place:
        return Place(len(self.sections))

    def _line_with(self, needle: str, section: int, row: int) -> int:
        lines = enumerate(self.sections[section][row].lines(self._width))
        return next((n for n, line in lines if needle in plain(line).lower()), 0)

    def _fraction(self, place: Place) -> float:
        if len(self.sections) > 20:
            return (place.section + place.row / len(self.sections[place.section])) / self._end[0]
        sizes = [len(section) for section in self.sections]
        return (sum(sizes[: place.section]) + place.row) / sum(sizes)

    def _from(self, start: Place) -> Iterator[tuple[Place, Line]]:
        for index in range(start.section, len(self.sections)):
            section = self.sections[index]
            for row in range(start.row if index == start.section else 0, len(section)):
                for n, line in enumerate(section[row].lines(self._width)):
                    if (place := Place(index, row, n)) >= start:
                        yield place, line

    def _before(self, start: Place) -> Iterator[Place]:
        for index in range(min(start.section, len(self.sections) - 1), -1, -1):
            section = self.sections[index]
            rows = min(start.row + 1, len(section)) if index == start.section else len(section)
            for row in reversed(range(rows)):
                for n in reversed(range(len(section[row].lines(self._width)))):
                    if (place := Place(index, row, n)) < start:
                        yield place

    def _back(self, start: Place, lines: int) -> Place:
        return min(islice(self._before(start), lines), default=start)


def _source(section: Section, row: int, overlap: int) -> str:
    if isinstance(section, Listing):
        return section.source(row, overlap)
    return plain(section[row].body)
