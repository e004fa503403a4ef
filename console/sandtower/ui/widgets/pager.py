"""Panes of text to scroll, search and copy."""

from functools import partial
from typing import Any, ClassVar

from sandtower.ui.draw.border import Border
from sandtower.ui.draw.line import Line, Span, mark, plain
from sandtower.ui.draw.picture import PictureSection
from sandtower.ui.draw.rows import Fold, Listing, Section
from sandtower.ui.draw.viewport import Place, Viewport
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.loader import Loader
from sandtower.ui.widgets.messages import AskText, CopyText
from sandtower.ui.widgets.pane import Pane


class ScrollingPane(Pane):
    """A pane whose keys and wheel move a viewport."""

    def __init__(self, state: ConsoleState, loader: Loader[Any, Any] | None = None) -> None:
        super().__init__(state, loader)
        self.viewport = Viewport()

    def move(self, lines: int) -> None:
        self.viewport.move(lines)

    def action_page_down(self) -> None:
        self.viewport.move(max(self.viewport.height - 1, 1))

    def action_page_up(self) -> None:
        self.viewport.move(-max(self.viewport.height - 1, 1))

    def action_top(self) -> None:
        self.viewport.go(Place())

    def action_bottom(self) -> None:
        self.viewport.to_end()


class Pager(ScrollingPane):
    """A scrolling pane whose text can be searched and copied."""

    BINDINGS = bindings("Text", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("search", "next_match", "previous_match", "copy")
    DIRECTION: ClassVar[int] = 1  # A search goes down with 1, and up with -1.

    def body(self, width: int, height: int) -> list[Line]:
        lines, needle = self.viewport.view(width, height), self.viewport.needle
        return [mark(line, needle, "match") for line in lines] if needle else lines

    def border(self, width: int) -> Border:
        needle = self.viewport.needle
        status = [Span(f"/{needle}", "accent", "search")] if needle else []
        return Border(self.title(width), status=status, extent=self.viewport.extent())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("next_match", "previous_match", "end_search"):
            return bool(self.viewport.needle)
        return True

    async def load_earlier(self) -> bool:
        """Have more text put in front. False if there is none."""
        return False

    def action_search(self) -> None:
        self.post_message(AskText("search", self._search))

    def action_next_match(self) -> None:
        self.state.spawn(partial(self._seek, self.DIRECTION))

    def action_previous_match(self) -> None:
        self.state.spawn(partial(self._seek, -self.DIRECTION))

    def action_end_search(self) -> None:
        self.viewport.needle = ""

    def action_copy(self) -> None:
        self.post_message(CopyText(text_of(self.viewport.sections)))

    async def _search(self, text: str | None) -> None:
        self.viewport.needle, self.viewport.found = (text or "").lower(), None
        if text:
            await self._seek(self.DIRECTION)

    async def _seek(self, step: int) -> None:
        viewport = self.viewport
        while viewport is self.viewport:
            edge = Place(0, -1) if step > 0 else Place(len(viewport.sections))
            if found := viewport.find(viewport.needle, viewport.found or edge, step):
                viewport.found = found
                viewport.go(found, viewport.height // 3)
                return
            if step > 0 or not await self.load_earlier():
                further = "further " if viewport.found else ""
                self.state.tell(f"No {further}match for “{viewport.needle}”.")
                return


def text_of(sections: list[Section]) -> str:
    texts = []
    for section in sections:
        if isinstance(section, Fold):
            texts.append(section.listing.text)
        elif isinstance(section, Listing):
            texts.append(section.text)
        elif isinstance(section, PictureSection):
            texts.append(section.picture.path)
        else:
            texts.append("\n".join(plain(section[n].body) for n in range(len(section))))
    return "\n".join(texts)
