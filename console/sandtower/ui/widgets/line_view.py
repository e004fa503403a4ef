"""The base of our own widgets, on Textual's Line API."""

from itertools import zip_longest

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from sandtower.ui.actions import ACTIONS
from sandtower.ui.draw.line import Line, Span, fit
from sandtower.ui.draw.picture import Canvas
from sandtower.ui.draw.rows import ENCODING
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.theme import palette_of
from sandtower.ui.widgets.messages import RunAction


class LineView(Widget):
    """Draws the state as lines of spans, and repaints only the lines that have changed."""

    ALLOW_SELECT = False

    def __init__(self, state: ConsoleState) -> None:
        super().__init__()
        self.state, self.link, self.keymap = state, state.link, state.keymap
        self.auto_links = False
        self.lines: list[Line] = []
        self._drawn_size = Size()
        self._palette = palette_of(self.app.current_theme)

    @property
    def showing(self) -> bool:
        inside_screen = self.ancestors_with_self[:-2]
        return self.is_mounted and all(node.display for node in inside_screen)

    def canvas(self, columns: int, rows: int) -> Canvas:
        """Room for a picture on this terminal."""
        canvas = Canvas(max(columns, 1), max(rows, 1), unicode=ENCODING.lower().startswith("utf"))
        if self.app.no_color:
            return canvas._replace(colours="none")
        if self.app.console.color_system == "standard":
            return canvas._replace(colours="16")
        return canvas

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def clicked(self, y: int, double: bool) -> None:
        """A click on a line that has no action of its own."""

    def paint(self) -> None:
        size = self.size
        if not size.area:
            return
        before, self.lines, self._drawn_size = self.lines, self.draw(*size), size
        pairs = enumerate(zip_longest(before, self.lines))
        if changed := [Region(0, y, size.width, 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        size, palette = self.size, palette_of(self.app.current_theme)
        if size.area and (size != self._drawn_size or palette is not self._palette):
            self.lines, self._drawn_size, self._palette = self.draw(*size), size, palette
            self._styles_cache.clear()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, width = self._palette, self._drawn_size.width
        line = fit(self.lines[y] if y < len(self.lines) else [], width)
        return Strip([Segment(span.text, palette[span.ink]) for span in line if span.text], width)

    async def on_click(self, event: events.Click) -> None:
        event.stop()
        if (at := event.get_content_offset(self)) is None:
            return
        action = self._span_at(at.x, at.y).click
        if action in ACTIONS:
            self.post_message(RunAction(action, self))
        elif action:
            await self.run_action(action)
        else:
            self.clicked(at.y, event.chain > 1)
        self.state.changed(0)

    def _span_at(self, x: int, y: int) -> Span:
        for span in self.lines[y] if y < len(self.lines) else []:
            if x < span.cells:
                return span
            x -= span.cells
        return Span("")


class LineLabel(LineView):
    """A view that is as high as what it has to say, which may be nothing."""

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, 0))

    def paint(self) -> None:
        width = self.size.width or self.screen.size.width
        if len(self.draw(width, 0)) != self.size.height:
            self.refresh(layout=True)
        super().paint()
