"""One line of input in place of the footer, which leaves the page in sight."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Static

from sandtower.core.text import one_line, visible
from sandtower.ui.dialogs.dialog import Dialog


class Field(Input):
    def __init__(self, value: str = "", hint: str = "") -> None:
        super().__init__(visible(value), one_line(hint), select_on_focus=False)
        self.cursor_blink = False

    def on_mount(self) -> None:
        self.cursor_position = len(self.value)

    def on_paste(self, event: events.Paste) -> None:
        event.text = " ".join(event.text.split())  # Input would keep only the first line


class Prompt(Dialog[str]):
    DEFAULT_CSS = """
    Prompt { align: left bottom; background: transparent; }
    Prompt Horizontal { height: 1; background: $background; }
    Prompt Static { width: auto; padding: 0 1; color: $primary; text-style: bold; }
    """
    SCOPES: ClassVar[tuple[str, ...]] = ("Fields", "Dialogs")

    def __init__(
        self,
        label: str,
        value: str = "",
        changed: Callable[[str], None] | None = None,
        hint: str = "",
    ) -> None:
        super().__init__()
        self._label, self._changed = label, changed
        self._field = Field(value, hint)

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(Content(one_line(self._label, 50))), self._field)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._changed and not self.answer.done():
            self._changed(event.value)
            self.ui.paint()

    def do_accept(self) -> None:
        self.finish(self._field.value)
