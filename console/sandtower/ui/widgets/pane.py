"""A framed widget that takes the focus."""

from functools import cached_property
from typing import ClassVar

from textual import events

from sandtower.ui.actions import Actor
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, centre, join, measure
from sandtower.ui.state.session import Session
from sandtower.ui.state.source import Source
from sandtower.ui.widgets.canvas import Canvas


class Pane(Canvas, Actor, can_focus=True):
    HINTS: ClassVar[tuple[str, ...]] = ()  # actions named on the border while it has the focus

    @property
    def session(self) -> Session:
        return self.ui.session

    @property
    def active(self) -> bool:
        return self.ui.screen is self.screen and self.screen.focused is self

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def frame(self, width: int) -> Frame:
        """Asked for after `body`."""
        raise NotImplementedError

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def wheel(self, direction: int) -> None:
        self.move(3 * direction)

    def hints_at(self, action: str) -> bool:
        return self.offers(action)

    def draw(self, width: int, height: int) -> list[Line]:
        body = self.body(max(width - 4, 1), max(height - 2, 1))
        frame = self.frame(width)
        if self.active:
            frame.ink = "accent" if frame.ink == "faint" else frame.ink
            frame.keys = frame.keys or self._hints(width - 10 - measure(frame.status))
        return frame.around(body, width, height)

    def heading(self, text: str, action: str | None = None) -> Line:
        """The pane's name, after the key that goes to it."""
        key = [Span(f"{self.ui.keymap.key(action)} ", "dim", action)] if action else []
        return [*key, Span(text, "accent bold" if self.active else "bold")]

    def notice(self, width: int, height: int, text: str, *keys: Line) -> list[Line]:
        """The look of a pane with nothing to show: why, and the keys that change that."""
        hints = [join(keys, "   ")] if any(keys) else []
        return centre([[Span(text, "dim")], *hints], width, height)

    def absent(self, width: int, height: int) -> list[Line] | None:
        """The look of a pane whose content is on its way or out of reach, if that is so."""
        if not self.session.connected and self.session.problem:
            return self.notice(width, height, "Disconnected.", self.ui.keymap.hint("connect"))
        if self.source.problem:
            return self.notice(width, height, self.source.problem)
        if not self.session.connected or self.source.pending:
            return self.notice(width, height, "Loading…")
        return None

    @cached_property
    def source(self) -> Source:
        return Source(self.session, self.ui.spawn)

    def do_down(self) -> None:
        self.move(1)

    def do_up(self) -> None:
        self.move(-1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheeled(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheeled(event, -1)

    def watch_has_focus(self, _has_focus: bool) -> None:
        # No style depends on the focus, so Textual's restyling would only cost time.
        self.ui.repaint()

    def _wheeled(self, event: events.MouseEvent, direction: int) -> None:
        event.stop()
        self.wheel(direction)
        self.ui.paint()

    def _hints(self, width: int) -> Line:
        names = [name for name in self.HINTS if self.hints_at(name)]
        while names and measure(self.ui.keymap.hints(names)) > width:
            names.pop()
        return self.ui.keymap.hints(names)
