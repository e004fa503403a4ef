"""A bordered widget that takes the focus."""

from typing import Any, ClassVar

from textual import events

from sandtower.ui.draw.border import Border
from sandtower.ui.draw.line import Line, Span, centre, join, measure
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.loader import Loader
from sandtower.ui.widgets.line_view import LineView

_NARROWEST = 12


class Pane(LineView, can_focus=True):
    """Draws a `body` inside a `border`, from what its `loader` holds.

    Its page selects what is loaded. A key may ask for more, but drawing never does.
    """

    HINTS: ClassVar[tuple[str, ...]] = ()  # actions named on the border while it has the focus
    WHEEL: ClassVar[int] = 3  # the lines that one notch of the wheel moves

    def __init__(self, state: ConsoleState, loader: Loader[Any, Any] | None = None) -> None:
        super().__init__(state)
        self.loader = loader

    @property
    def active(self) -> bool:
        return self.screen.focused is self and self.app.screen is self.screen

    def title(self, width: int) -> Line:
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def border(self, width: int) -> Border:
        """It is asked for after `body`."""
        return Border(self.title(width))

    def move(self, lines: int) -> None:
        """Scroll, or move the selection."""

    def wheel(self, direction: int) -> None:
        """One notch of the wheel, down with 1 and up with -1."""
        self.move(self.WHEEL * direction)

    def shows_hint(self, action: str) -> bool:
        return bool(self.check_action(action, ()))

    def draw(self, width: int, height: int) -> list[Line]:
        if width < _NARROWEST or height < 3:
            # What is cut off must not count as shown, or it could be approved unread.
            return [[Span("Too small", "dim")]]
        body = self.body(width - 4, height - 2)
        border = self.border(width)
        if self.active:
            border.ink = "accent" if border.ink == "faint" else border.ink
            border.keys = border.keys or self._hints(width - 10 - measure(border.status))
        return border.around(body, width, height)

    def heading(self, text: str, action: str | None = None) -> Line:
        """The pane's name, after the key that goes to it."""
        key = [Span(f"{self.keymap.key(action)} ", "dim", action)] if action else []
        return [*key, Span(text, "accent bold" if self.active else "bold")]

    def notice(self, width: int, height: int, text: str, *keys: Line) -> list[Line]:
        """The look of a pane with nothing to show: why, and the keys that change that."""
        hints = [join(keys, "   ")] if any(keys) else []
        return centre([[Span(text, "dim")], *hints], width, height)

    def unavailable(self, width: int, height: int) -> list[Line] | None:
        """The look of a pane whose content is on its way or out of reach, if that is so."""
        if not self.link.connected and self.link.problem:
            return self.notice(width, height, "Disconnected.", self.keymap.hint("connect"))
        if self.loader and self.loader.problem:
            return self.notice(width, height, self.loader.problem)
        if not self.link.connected or (self.loader and self.loader.loading):
            return self.notice(width, height, "Loading…")
        return None

    def action_down(self) -> None:
        self.move(1)

    def action_up(self) -> None:
        self.move(-1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._turn_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._turn_wheel(event, -1)

    def watch_has_focus(self, _has_focus: bool) -> None:
        # No style depends on the focus, so Textual's restyling would only cost time.
        self.state.changed()

    def _turn_wheel(self, event: events.MouseEvent, direction: int) -> None:
        event.stop()
        self.wheel(direction)
        self.state.changed(0)

    def _hints(self, width: int) -> Line:
        names = [name for name in self.HINTS if self.shows_hint(name)]
        while names and measure(self.keymap.hints(names)) > width:
            names.pop()
        return self.keymap.hints(names)
