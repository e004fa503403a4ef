"""A list to choose from by typing: the command palette, themes, signals and files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.app import ComposeResult

from sandtower.ui.dialogs.dialog import Box, Dialog
from sandtower.ui.dialogs.prompt import Field
from sandtower.ui.draw.line import Line, Span, spread, tint
from sandtower.ui.widgets.canvas import Canvas

T = TypeVar("T")

_ROWS = 14


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    label: str
    note: str = ""
    ink: str = ""
    also: str = ""  # more words that find it


class Picker(Dialog[T]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Fields", "Dialogs", "Moving")
    HINT: ClassVar[str] = "type to narrow, enter to choose, esc to close"

    def __init__(
        self,
        heading: str,
        choices: Sequence[Choice[T]],
        highlighted: Callable[[T], None] | None = None,
    ) -> None:
        super().__init__()
        self.choices = self.shown = list(choices)
        self.index = 0
        self.field = Field(hint=self.HINT)
        self.options = Options(self)
        self.options.styles.height = min(max(len(choices), 1), _ROWS)
        self._heading, self._highlighted = heading, highlighted
        self._narrowed = ""

    def compose(self) -> ComposeResult:
        yield Box(self._heading, self.field, self.options)

    def narrow(self, text: str) -> list[Choice[T]]:
        if not (typed := text.lower().strip()):
            return self.choices
        found = [
            c
            for c in self.choices
            if all(w in f"{c.label} {c.also}".lower() for w in typed.split())
        ]
        return sorted(found, key=lambda c: (typed != c.also, not c.label.lower().startswith(typed)))

    def on_input_changed(self) -> None:
        self.move(0)

    def do_accept(self) -> None:
        self.move(0)
        self.choose()

    def choose(self) -> None:
        if self.shown:
            self.finish(self.shown[self.index].value)

    def move(self, rows: int) -> None:
        if self.answer.done():
            return
        if self.field.value != self._narrowed:
            self._narrowed = self.field.value
            self.shown, self.index = self.narrow(self._narrowed), 0
        self.index = max(min(self.index + rows, len(self.shown) - 1), 0)
        if self._highlighted and self.shown:
            self._highlighted(self.shown[self.index].value)
        self.ui.paint()

    def offers(self, action: str) -> bool:
        return action not in ("top", "bottom")

    def do_down(self) -> None:
        self.move(1)

    def do_up(self) -> None:
        self.move(-1)

    def do_page_down(self) -> None:
        self.move(_ROWS)

    def do_page_up(self) -> None:
        self.move(-_ROWS)


class Options(Canvas, Generic[T]):
    DEFAULT_CSS = "Options { margin-top: 1; }"

    def __init__(self, picker: Picker[T]) -> None:
        super().__init__()
        self._picker = picker
        self._first = 0

    def draw(self, width: int, height: int) -> list[Line]:
        shown, index = self._picker.shown, self._picker.index
        self._first = min(max(self._first, index - height + 1), index)
        lines = []
        for n, choice in enumerate(shown[self._first : self._first + height], self._first):
            label = [Span("▌" if n == index else " ", "accent"), Span(choice.label, choice.ink)]
            line = spread(label, [Span(f"{choice.note} ", "dim")], width)
            lines.append(tint(line, "selected") if n == index else line)
        return lines or [[Span(" Nothing matches.", "dim")]]

    def clicked(self, y: int, double: bool) -> None:
        if self._first + y < len(self._picker.shown):
            self._picker.index = self._first + y
            self._picker.choose()

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self._picker.move(1)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self._picker.move(-1)
