"""The bottom of every page: the main keys, or the latest message."""

from collections.abc import Callable, Sequence

from sandtower.core.state import Task
from sandtower.core.units import plural
from sandtower.ui.draw.line import Line, Span, join, measure, wrap
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.line_view import LineLabel


class PageFooter(LineLabel):
    """Hints for `actions`, of which the last are the first to go on a narrow screen."""

    def __init__(
        self, state: ConsoleState, actions: Sequence[str], selected: Callable[[], Task | None]
    ) -> None:
        super().__init__(state)
        self._actions, self._selected = actions, selected

    def draw(self, width: int, height: int) -> list[Line]:
        if text := self.state.message.read():
            lines = wrap([Span(text, self.state.message.ink)], width - 2)
            return [[Span(" "), *line] for line in lines[:4]]
        hints = [self._hint(name) for name in self._actions]
        if (task := self._selected()) and task.pictures:
            hints.insert(1, self.keymap.hint("charts", plural(task.pictures, "chart")))
        last = self.keymap.hints(("help", "quit"))
        while hints and measure(join([*hints, last])) > width - 2:
            hints.pop()
        return [[Span(" "), *join([*hints, last])]]

    def _hint(self, name: str) -> Line:
        keymap = self.keymap
        if name != "panes":
            return keymap.hint(name)
        keys = "".join(keymap.key(pane) for pane in ("tasks", "detail", "approvals"))
        label = "1-3" if keys == "123" else keymap.key("next_pane")
        return [Span(label, "accent bold", "next_pane"), Span(" panes", "dim", "next_pane")]
