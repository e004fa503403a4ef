"""A list to choose from by typing: the command palette, themes, signals and files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from sandtower.ui.dialogs.dialog import Dialog, DialogBox, LineField
from sandtower.ui.draw.line import Span, spread, tint
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState

T = TypeVar("T")

ROWS = 14
_MOST_LISTED = 300  # An OptionList measures every option, which would hold up each key.


@dataclass(frozen=True)
class Choice(Generic[T]):
    """One row of a picker, with `label` on the left and `note` on the right."""

    value: T
    label: str
    note: str = ""
    colour: str = ""  # a variable of the theme, such as $error
    also: str = ""  # more words that find it


class Picker(Dialog[T]):
    """A field above a list that it narrows. `highlighted` hears of each move in the list."""

    BINDINGS = bindings("Fields", "Dialogs", "Moving")
    HINT: ClassVar[str] = "type to narrow, enter to choose, esc to close"

    def __init__(
        self,
        state: ConsoleState,
        heading: str,
        choices: Sequence[Choice[T]],
        highlighted: Callable[[T], None] | None = None,
    ) -> None:
        super().__init__(state)
        self.choices = list(choices)
        self.field = LineField(hint=self.HINT)
        self.options = OptionList(markup=False)
        self.options.can_focus = False
        self.options.styles.height = min(max(len(choices), 1), ROWS)
        self._heading, self._highlighted = heading, highlighted
        self._listed: list[Choice[T]] = []

    def compose(self) -> ComposeResult:
        yield DialogBox(self._heading, self.field, self.options)

    def narrow(self, text: str) -> list[Choice[T]]:
        """The choices that hold every word, with the closest first."""
        if not (typed := text.lower().strip()):
            return self.choices
        found = [
            choice
            for choice in self.choices
            if all(word in f"{choice.label} {choice.also}".lower() for word in typed.split())
        ]
        return sorted(found, key=lambda c: (typed != c.also, not c.label.lower().startswith(typed)))

    def choose(self, choice: Choice[T]) -> None:
        self.finish(choice.value)

    def fill(self) -> None:
        found = self.narrow(self.field.value)
        self._listed = found[:_MOST_LISTED]
        options = [Option(self._row(choice)) for choice in self._listed]
        if not found:
            options.append(Option(" Nothing matches.", disabled=True))
        elif more := len(found) - len(self._listed):
            options.append(Option(f" {more:,} more. Type to narrow them.", disabled=True))
        self.options.set_options(options)
        self._move(0)

    def on_mount(self) -> None:
        self.fill()

    def on_input_changed(self) -> None:
        self.fill()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.choose(self._listed[event.option_index])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action not in ("top", "bottom")

    def action_accept(self) -> None:
        if self._listed:
            self.choose(self._listed[self.options.highlighted or 0])

    def _move(self, rows: int) -> None:
        if self._listed and not self.finished:
            before = self.options.highlighted or 0
            index = max(min(before + rows, len(self._listed) - 1), 0)
            for changed in (before, index):
                row = self._row(self._listed[changed], selected=changed == index)
                self.options.replace_option_prompt_at_index(changed, row)
            self.options.highlighted = index
            if self._highlighted:
                self._highlighted(self._listed[index].value)

    action_down = partialmethod(_move, 1)
    action_up = partialmethod(_move, -1)
    action_page_down = partialmethod(_move, ROWS)
    action_page_up = partialmethod(_move, -ROWS)

    def _row(self, choice: Choice[T], selected: bool = False) -> Content:
        width = min(self.app.size.width, 84) - 6  # inside the box, clear of the scroll bar
        edge = Span("▌" if selected else " ", "$primary")
        line = spread([edge, Span(choice.label, choice.colour)], [Span(choice.note, "dim")], width)
        # The terminal's own colours have no tint, and Textual drops `reverse` from a style sheet.
        if selected and self.app.native_ansi_color:
            line = tint(line, "reverse not dim")
        return Content.assemble(*((span.text, span.ink) for span in line))
