"""A list that draws only its visible rows, with a selection that follows the item."""

from typing import Any, ClassVar, Generic, TypeVar

from sandtower.ui.draw.border import Border
from sandtower.ui.draw.columns import Column, lay_out, widths
from sandtower.ui.draw.line import Line, Span, fit, join, tint
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.loader import Loader
from sandtower.ui.widgets.messages import AskText, RunAction
from sandtower.ui.widgets.pane import Pane

T = TypeVar("T")

_NEED_ROWS = {"open", "filter", "mark", "mark_all", "sort", "split", "say", "pause", "kill"}


class ItemTable(Pane, Generic[T]):
    """A row for each of `items`, which can be filtered and marked. `key` tells items apart."""

    BINDINGS = bindings("Lists", "Moving")
    WHEEL = 1
    COLUMNS: ClassVar[tuple[Column, ...]]

    def __init__(self, state: ConsoleState, loader: Loader[Any, Any] | None = None) -> None:
        super().__init__(state, loader)
        self.rows: list[T] = []
        self.cursor: str | None = None
        self.marks: set[str] = set()
        self.filter = ""
        self.index = 0
        self._first = 0  # the index of the first row in view
        self._page = 1  # how many rows are in view
        self._lines_above = 0  # of the first row in view
        self._lines_opened = 0  # beneath the selected row
        self._built: object = None

    def key(self, item: T) -> str:
        raise NotImplementedError

    def cells(self, item: T) -> list[Line]:
        raise NotImplementedError

    def items(self) -> list[T]:
        return (self.loader and self.loader.value) or []

    def version(self) -> object:
        """A value that changes whenever `items` would."""
        return self.loader and self.loader.value

    def empty(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def filter_text(self, item: T) -> str:
        """The text in which the filter looks for its words."""
        return " ".join(span.text for cell in self.cells(item) for span in cell)

    def preface(self, width: int) -> list[Line]:
        """Lines above the headings."""
        return []

    def beneath(self, item: T, width: int) -> list[Line]:
        """Lines that open under the selected row."""
        return []

    def columns(self) -> tuple[Column, ...]:
        return self.COLUMNS

    def headings(self) -> list[Line]:
        return [[Span(column.title, "dim")] for column in self.columns()]

    def moved(self) -> None:
        """The operator chose another row."""

    @property
    def current(self) -> T | None:
        self._sync()
        return self.rows[self.index] if self.rows else None

    @property
    def listed(self) -> list[T]:
        """The rows that the filter lets through."""
        self._sync()
        return self.rows

    @property
    def chosen(self) -> list[T]:
        """The marked rows, or else the selected one."""
        current = self.current
        marked = [item for item in self.rows if self.key(item) in self.marks] if self.marks else []
        return marked or ([] if current is None else [current])

    def select(self, key: str) -> None:
        self._sync()
        if self.filter and all(self.key(item) != key for item in self.rows):
            self.filter = ""
        self.cursor, self._built = key, None

    def start_over(self) -> None:
        """Forget the selection, the marks and the filter, since the items are to be others."""
        self.cursor, self.index, self.filter, self._built = None, 0, "", None
        self.marks.clear()

    def body(self, width: int, height: int) -> list[Line]:
        self._sync()
        lines = self.preface(width)
        if not self.rows:
            if self.filter:
                clear = self.keymap.hint("clear", "clears the filter")
                return lines + self.notice(width, height - len(lines), "Nothing matches.", clear)
            room = height - len(lines)
            return lines + (self.unavailable(width, room) or self.empty(width, room))
        columns = self.columns()
        sizes = widths(columns, width - 1)
        lines.append([Span(" "), *lay_out(self.headings(), columns, sizes)])
        more = self.beneath(self.rows[self.index], width - 1)
        self._lines_above, self._lines_opened = len(lines), len(more)
        self._page = max(height - len(lines) - len(more), 1)
        first = min(max(self._first, self.index - self._page + 1), self.index)
        self._first = max(min(first, len(self.rows) - self._page), 0)
        selected = "selected" if self.active else "chosen"
        for n, item in enumerate(self.rows[self._first : self._first + self._page], self._first):
            edge = "▌" if n == self.index else " "
            if self.key(item) in self.marks:
                edge = "●"
            line = [Span(edge, "accent"), *lay_out(self.cells(item), columns, sizes)]
            if n == self.index:
                parts = [line, *([Span("▌", "accent"), *part] for part in more)]
                lines += [tint(fit(part, width), selected) for part in parts]
            else:
                lines.append(line)
        return lines

    def border(self, width: int) -> Border:
        count = len(self.rows)
        notes = [
            [Span(f"/{self.filter}", "accent", "filter")] if self.filter else [],
            [Span(f"{len(self.marks):,} marked", "accent")] if self.marks else [],
            [Span(f"{self.index + 1:,} of {count:,}", "dim")] if count else [],
        ]
        border = Border(self.title(width), status=join(notes))
        if count > self._page:
            border.extent = self._first / count, (self._first + self._page) / count
        return border

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "open":
            return hasattr(self, "action_open")
        return action != "clear" or bool(self.marks or self.filter)

    def shows_hint(self, action: str) -> bool:
        return super().shows_hint(action) and (bool(self.rows) or action not in _NEED_ROWS)

    def move(self, lines: int) -> None:
        self._sync()
        if self.rows:
            self.index = min(max(self.index + lines, 0), len(self.rows) - 1)
            self.cursor = self.key(self.rows[self.index])
            self.moved()

    def clicked(self, y: int, double: bool) -> None:
        row = y - 1 - self._lines_above
        row -= min(max(row - (self.index - self._first), 0), self._lines_opened)
        if 0 <= row < min(self._page, len(self.rows) - self._first):
            self.move(self._first + row - self.index)
            if double:
                self.post_message(RunAction("open", self))

    def action_page_down(self) -> None:
        self.move(self._page)

    def action_page_up(self) -> None:
        self.move(-self._page)

    def action_top(self) -> None:
        self.move(-len(self.rows))

    def action_bottom(self) -> None:
        self.move(len(self.rows))

    def action_filter(self) -> None:
        def narrow(text: str) -> None:
            self.filter = text.strip()

        async def answered(text: str | None) -> None:
            narrow(text or "")

        self.post_message(AskText("filter", answered, value=self.filter, changed=narrow))

    def action_clear(self) -> None:
        if not self.marks:
            self.filter = ""
        self.marks.clear()

    def action_mark(self) -> None:
        if (item := self.current) is not None:
            self.marks ^= {self.key(item)}
            self.move(1)

    def action_mark_all(self) -> None:
        everything = set(map(self.key, self.rows))
        self.marks = set() if self.marks == everything else everything

    def _sync(self) -> None:
        if (version := (self.version(), self.filter)) == self._built:
            return
        self._built = version
        self.rows = self.items()
        for word in self.filter.lower().split():
            self.rows = [item for item in self.rows if word in self.filter_text(item).lower()]
        if self.marks:
            self.marks.intersection_update(map(self.key, self.rows))
        same = (n for n, item in enumerate(self.rows) if self.key(item) == self.cursor)
        self.index = next(same, max(min(self.index, len(self.rows) - 1), 0))
        if self.rows:
            self.cursor = self.key(self.rows[self.index])
