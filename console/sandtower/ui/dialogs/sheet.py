"""A dialog of text, as high as it needs to be, that scrolls and can be searched."""

from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.geometry import Size

from sandtower.core.text import one_line
from sandtower.ui.dialogs.dialog import Dialog
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line
from sandtower.ui.draw.rows import Section
from sandtower.ui.draw.scroll import Scroll
from sandtower.ui.widgets.pager import Pager

T = TypeVar("T")


class Sheet(Dialog[T]):
    DEFAULT_CSS = "Sheet SheetText { max-width: 100%; height: auto; }"
    WIDTH: ClassVar[int] = 120

    def __init__(self, heading: str, sections: list[Section]) -> None:
        super().__init__()
        self.heading = heading
        self.text = SheetText(self)
        self.text.styles.width = self.WIDTH
        self.text.scroll = Scroll(sections)

    def compose(self) -> ComposeResult:
        yield self.text

    def show(self, sections: list[Section]) -> None:
        self.text.scroll = Scroll(sections)
        self.text.refresh(layout=True)

    def keys(self) -> Line:
        return self.ui.keymap.hints(("close", "search", "copy"))


class SheetText(Pager):
    def __init__(self, sheet: Sheet[Any]) -> None:
        super().__init__()
        self._sheet = sheet

    def title(self, width: int) -> Line:
        return self.heading(one_line(self._sheet.heading, width))

    def frame(self, width: int) -> Frame:
        frame = super().frame(width)
        frame.keys = self._sheet.keys()
        return frame

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        most = max(viewport.height - 4, 1)
        return len(Scroll(self.scroll.sections).view(max(width - 4, 1), most)) + 2
