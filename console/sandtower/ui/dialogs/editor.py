"""Editing text in place."""

from collections.abc import Awaitable, Callable

from textual.widget import Widget
from textual.widgets import TextArea

from sandtower.core.text import visible
from sandtower.ui.dialogs.dialog import Words
from sandtower.ui.dialogs.form import Form
from sandtower.ui.draw.line import Line


class TextField(TextArea):
    def __init__(self, text: str = "", placeholder: str = "", code: bool = False) -> None:
        super().__init__(
            visible(text),
            placeholder=placeholder,
            show_line_numbers=code,
            tab_behavior="indent" if code else "focus",
            highlight_cursor_line=False,
        )
        self.cursor_blink = False


class Editor(Form):
    DEFAULT_CSS = "Editor Box { width: 110; height: 90%; } Editor TextField { height: 1fr; }"

    def __init__(
        self,
        heading: str,
        text: str,
        submit: Callable[[str], Awaitable[str | None]],
        verb: str,
        notes: Callable[[], list[Line]] = list,
    ) -> None:
        self.area = TextField(text, code=True)
        super().__init__(heading, {}, lambda _: submit(self.area.text), verb)
        self._notes = notes

    def above(self) -> list[Widget]:
        return [self.area, Words(self._notes)]
