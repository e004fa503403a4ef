"""A pane of text to scroll, search and copy."""

from typing import ClassVar

from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, mark, plain
from sandtower.ui.draw.rows import Fold, Listing, Section
from sandtower.ui.draw.scroll import Place, Scroll
from sandtower.ui.widgets.pane import Pane


class Scroller(Pane):
    SCOPES: ClassVar[tuple[str, ...]] = ("Moving",)

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.scroll = Scroll()

    def move(self, lines: int) -> None:
        self.scroll.move(lines)

    def do_page_down(self) -> None:
        self.scroll.move(max(self.scroll.height - 1, 1))

    def do_page_up(self) -> None:
        self.scroll.move(-max(self.scroll.height - 1, 1))

    def do_top(self) -> None:
        self.scroll.go(Place())

    def do_bottom(self) -> None:
        self.scroll.to_end()


class Pager(Scroller):
    SCOPES: ClassVar[tuple[str, ...]] = ("Text", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("search", "next_match", "previous_match", "copy")
    DIRECTION: ClassVar[int] = 1  # in which a search goes

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.needle = ""
        self.found: Place | None = None

    def title(self, width: int) -> Line:
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Line]:
        lines = self.scroll.view(width, height)
        return [mark(line, self.needle, "match") for line in lines] if self.needle else lines

    def frame(self, width: int) -> Frame:
        status = [Span(f"/{self.needle}", "accent", "search")] if self.needle else []
        return Frame(self.title(width), status=status, extent=self.scroll.extent())

    def offers(self, action: str) -> bool:
        return bool(self.needle) or action not in ("next_match", "previous_match", "end_search")

    async def reach_further(self, step: int) -> bool:
        """Load more text in this direction. False if there is none."""
        return False

    async def do_search(self) -> None:
        from sandtower.ui.dialogs.prompt import Prompt

        self.needle = (await self.ui.ask(Prompt("search")) or "").lower()
        self.found = None
        if self.needle:
            await self._seek(self.DIRECTION)

    async def do_next_match(self) -> None:
        await self._seek(self.DIRECTION)

    async def do_previous_match(self) -> None:
        await self._seek(-self.DIRECTION)

    def do_end_search(self) -> None:
        self.needle = ""

    async def do_copy(self) -> None:
        self.ui.copy("\n".join(map(text_of, self.scroll.sections)))

    async def _seek(self, step: int) -> None:
        while True:
            edge = Place(0, -1) if step > 0 else Place(len(self.scroll.sections))
            if found := self.scroll.find(self.needle, self.found or edge, step):
                self.found = found
                self.scroll.go(found, self.scroll.height // 3)
                return
            if not await self.reach_further(step):
                self.ui.tell(f"No {'further ' if self.found else ''}match for “{self.needle}”.")
                return


def text_of(section: Section) -> str:
    if isinstance(section, Fold):
        return section.listing.text
    if isinstance(section, Listing):
        return section.text
    return "\n".join(plain(section[n].body) for n in range(len(section)))
