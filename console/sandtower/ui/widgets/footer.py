"""The bottom of every page: the main keys, or the latest message."""

from collections.abc import Sequence

from sandtower.ui.draw.line import Line, Span, join, measure, wrap
from sandtower.ui.widgets.canvas import Note


class Footer(Note):
    def __init__(self, actions: Sequence[str]) -> None:
        """`actions` are in the order in which they are kept when the screen is narrow."""
        super().__init__()
        self._actions = actions

    def draw(self, width: int, height: int) -> list[Line]:
        if text := self.ui.message.read():
            lines = wrap([Span(text, self.ui.message.ink)], width - 2)
            return [[Span(" "), *line] for line in lines[:4]]
        hints = [self._hint(name) for name in self._actions]
        last = self.ui.keymap.hints(("help", "quit"))
        while hints and measure(join([*hints, last])) > width - 2:
            hints.pop()
        return [[Span(" "), *join([*hints, last])]]

    def _hint(self, name: str) -> Line:
        keymap = self.ui.keymap
        if name != "panes":
            return keymap.hint(name)
        keys = "".join(keymap.key(pane) for pane in ("tasks", "detail", "approvals"))
        label = "1-3" if keys == "123" else keymap.key("next_pane")
        return [Span(label, "accent bold", "next_pane"), Span(" panes", "dim", "next_pane")]
