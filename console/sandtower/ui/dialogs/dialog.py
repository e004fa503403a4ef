"""The base of dialogs, and the parts that they share."""

from collections.abc import Callable
from typing import Any, TypeVar

from textual import events
from textual.app import App
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, TextArea

from sandtower.core.text import one_line, visible
from sandtower.ui.draw.line import Line, wrap
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.line_view import LineLabel

T = TypeVar("T")


class Dialog(ModalScreen[T | None], inherit_bindings=False):
    """A modal screen that ends with a T, or with None if the operator backs out."""

    BINDINGS = bindings("Dialogs")

    def __init__(self, state: ConsoleState) -> None:
        super().__init__()
        self.state, self.keymap = state, state.keymap
        self.finished = False

    async def ask(self, app: App[Any]) -> T | None:
        """Show the dialog, and wait for its end. Only a worker may wait."""
        return await app.push_screen(self, wait_for_dismiss=True)

    def on_mount(self) -> None:
        self.set_focus(self.focus_chain[0])
        self.state.changed(0)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()

    def finish(self, value: T | None) -> None:
        """Textual's `dismiss` would close whatever is on top, even if that is another screen."""
        if self.app.screen is self:
            self.finished = True
            self.dismiss(value)

    def action_close(self) -> None:
        self.finish(None)


class DialogBox(Vertical):
    """The bordered box of a dialog with fields. Its title is never read as markup."""

    def __init__(self, title: str, *children: Widget) -> None:
        super().__init__(*children)
        self.border_title = Content(one_line(title, 70))


class DialogNotes(LineLabel):
    """Lines that a function supplies at each paint."""

    def __init__(self, state: ConsoleState, supply: Callable[[], list[Line]]) -> None:
        super().__init__(state)
        self._supply = supply

    def draw(self, width: int, height: int) -> list[Line]:
        return [part for line in self._supply() for part in wrap(line, width)]


class LineField(Input):
    """A field of one line, with hidden characters spelled out.

    A `suggested` value starts out selected, so that typing replaces it.
    """

    def __init__(self, value: str = "", hint: str = "", suggested: bool = False) -> None:
        super().__init__(visible(value), one_line(hint), select_on_focus=False)
        self.cursor_blink = False
        self._suggested = suggested

    def on_mount(self) -> None:
        self.cursor_position = len(self.value)
        if self._suggested:
            self.select_all()

    def set_hint(self, hint: str) -> None:
        self.placeholder = one_line(hint)

    def on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.split())  # Input would keep only the first line.


class TextField(TextArea):
    """A field of several lines, with hidden characters spelled out."""

    def __init__(self, text: str = "", hint: str = "", code: bool = False) -> None:
        super().__init__(
            visible(text),
            placeholder=Content(hint),
            show_line_numbers=code,
            tab_behavior="indent" if code else "focus",
            highlight_cursor_line=False,
        )
        self.cursor_blink = False
