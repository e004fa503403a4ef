"""The base of every widget: it draws lines, and repaints only those that changed."""

from itertools import zip_longest
from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from sandtower.ui.draw.line import Line, fit, measure

if TYPE_CHECKING:
    from sandtower.ui.app import Console


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.lines: list[Line] = []
        self._drawn = Size()

    @property
    def ui(self) -> "Console":
        return cast("Console", self.app)

    @property
    def showing(self) -> bool:
        return self.is_mounted and all(node.display for node in self.ancestors_with_self[:-2])

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def paint(self) -> None:
        size = self.size
        if not size.area:
            return
        before, self.lines, self._drawn = self.lines, self.draw(*size), size
        pairs = enumerate(zip_longest(before, self.lines))
        if changed := [Region(0, y, size.width, 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        if (size := self.size) != self._drawn and size.area:
            self.lines, self._drawn = self.draw(*size), size
            self._styles_cache.clear()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, width = self.ui.palette, self._drawn.width
        line = fit(self.lines[y] if y < len(self.lines) else [], width)
        return Strip([Segment(span.text, palette[span.ink]) for span in line if span.text], width)

    def clicked(self, y: int, double: bool) -> None:
        """A click on a line that has no action of its own."""

    async def on_click(self, event: events.Click) -> None:
        event.stop()
        if (at := event.get_content_offset(self)) is None:
            return
        line = self.lines[at.y] if at.y < len(self.lines) else []
        under = (span for n, span in enumerate(line) if measure(line[: n + 1]) > at.x)
        if (span := next(under, None)) and span.click:
            self.ui.perform(span.click, self)
        else:
            self.clicked(at.y, event.chain > 1)
        self.ui.paint()


class Note(Canvas):
    """A canvas as high as what it has to say, which may be nothing."""

    DEFAULT_CSS = "Note { height: auto; }"

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, 0))

    def paint(self) -> None:
        width = self.size.width or self.screen.size.width
        if len(self.draw(width, 0)) != self.size.height:
            self.refresh(layout=True)
        super().paint()
