"""Asking for one line of text."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Label

from sandtower.core.text import one_line
from sandtower.ui.dialogs.dialog import Dialog, LineField
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState


class Prompt(Dialog[str]):
    """A field in place of the footer, which leaves the page in sight."""

    BINDINGS = bindings("Fields", "Dialogs")

    def __init__(
        self,
        state: ConsoleState,
        label: str,
        hint: str = "",
        value: str = "",
        changed: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(state)
        self._label, self._changed = label, changed
        self._field = LineField(value, hint)

    def compose(self) -> ComposeResult:
        yield Horizontal(Label(Content(one_line(self._label, 50))), self._field)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._changed and not self.finished:
            self._changed(event.value)
            self.state.changed(0)

    def action_accept(self) -> None:
        self.finish(self._field.value)
