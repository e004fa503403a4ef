"""The base of dialogs, and the box that those with text fields sit in."""

import asyncio
from collections.abc import Callable
from typing import ClassVar, TypeVar

from textual import events
from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget

from sandtower.core.text import one_line
from sandtower.ui.draw.line import Line, wrap
from sandtower.ui.pages.view import View
from sandtower.ui.widgets.canvas import Note

T = TypeVar("T")


class Dialog(View[T]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 55%; overflow: hidden; }
    Dialog:ansi { background: transparent; }
    Dialog Input, Dialog Input:focus {
        height: 1; width: 1fr; border: none; padding: 0 1; background: $surface;
    }
    Dialog TextArea, Dialog TextArea:focus {
        border: none; padding: 0 1; background: $surface; scrollbar-size-vertical: 1;
    }
    Dialog Input:focus, Dialog TextArea:focus { background: $primary 16%; }
    """
    SCOPES: ClassVar[tuple[str, ...]] = ("Dialogs",)

    def __init__(self) -> None:
        super().__init__()
        self._modal = True
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def on_mount(self) -> None:
        self.set_focus(self.focus_chain[0])
        self.ui.repaint(0)

    def on_unmount(self) -> None:
        if not self.answer.done():
            self.answer.set_result(None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.do_close()

    def finish(self, value: T | None) -> None:
        if self.app.screen is self and not self.answer.done():
            self.app.pop_screen()
            self.answer.set_result(value)

    def do_close(self) -> None:
        self.finish(None)


class Box(Vertical):
    DEFAULT_CSS = """
    Box {
        width: 84; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        background: $background; border: round $primary;
        border-title-color: $primary; border-title-style: bold;
    }
    """

    def __init__(self, title: str, *children: Widget) -> None:
        super().__init__(*children)
        self.border_title = Content(one_line(title, 70))


class Words(Note):
    """Lines that a function supplies at each paint."""

    def __init__(self, supply: Callable[[], list[Line]]) -> None:
        super().__init__()
        self._supply = supply

    def draw(self, width: int, height: int) -> list[Line]:
        return [part for line in self._supply() for part in wrap(line, width)]
