"""Pictures one at a time, as large as the terminal allows."""

from collections.abc import Callable

from textual.app import ComposeResult

from sandtower.core.pictures import Picture
from sandtower.ui.dialogs.dialog import Dialog, DialogNotes
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.line import Line, Span, centre, join
from sandtower.ui.draw.picture import caption
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.pictures import PictureLoader
from sandtower.ui.widgets.pane import Pane


class GalleryPane(Pane):
    """Begins at the last picture. `view` opens one in the system's viewer."""

    BINDINGS = bindings("Images", "Moving")
    WHEEL = 1

    def __init__(
        self, state: ConsoleState, pictures: list[Picture], view: Callable[[Picture], object]
    ) -> None:
        super().__init__(state)
        self._pictures, self._view = pictures, view
        self._index = len(pictures) - 1
        self._drawings = PictureLoader(state.link)

    def title(self, width: int) -> Line:
        return caption(self._pictures[self._index])

    def body(self, width: int, height: int) -> list[Line]:
        drawing = self._drawings.drawing(self._pictures[self._index], self.canvas(width, height))
        if drawing is None:
            return self.unavailable(width, height) or self.notice(width, height, "Loading…")
        if drawing.problem:
            return self.notice(width, height, drawing.problem)
        return centre(drawing.lines, width, height)

    def border(self, width: int) -> Border:
        count, hint = len(self._pictures), self.keymap.hint
        keys = [hint("close"), hint("view_image", "full size")]
        border = Border(self.title(width))
        if count > 1:
            keys += [hint("up", "earlier"), hint("down", "later")]
            border.corner = [Span(f"{self._index + 1} of {count}", "dim")]
        border.keys = join(keys)
        return border

    def paint(self) -> None:
        super().paint()
        if self.size.width > 4 and self.size.height > 2:
            near = [self._index, self._index - 1, self._index + 1]
            pictures = [self._pictures[n] for n in near if 0 <= n < len(self._pictures)]
            self._drawings.select(pictures, self.canvas(self.size.width - 4, self.size.height - 2))

    def on_resize(self) -> None:
        self.state.changed(0)

    def move(self, lines: int) -> None:
        self._index = min(max(self._index + lines, 0), len(self._pictures) - 1)

    def action_page_down(self) -> None:
        self.move(1)

    def action_page_up(self) -> None:
        self.move(-1)

    def action_top(self) -> None:
        self._index = 0

    def action_bottom(self) -> None:
        self._index = len(self._pictures) - 1

    def action_view_image(self) -> None:
        self._view(self._pictures[self._index])


class Gallery(Dialog[None]):
    """Fills the screen. It covers the footer, so it shows the footer's messages itself."""

    def __init__(
        self, state: ConsoleState, pictures: list[Picture], view: Callable[[Picture], object]
    ) -> None:
        super().__init__(state)
        self._pane = GalleryPane(state, pictures, view)
        self._pane.styles.height = "1fr"

    def compose(self) -> ComposeResult:
        yield self._pane
        yield DialogNotes(self.state, self._message)

    def _message(self) -> list[Line]:
        text = self.state.message.read()
        return [[Span(f" {text}", self.state.message.ink)]] if text else []
