"""A dialog of text that scrolls and can be searched."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.geometry import Size

from sandtower.core.text import one_line
from sandtower.ui.dialogs.dialog import Dialog
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.line import Line, tint
from sandtower.ui.draw.rows import Section
from sandtower.ui.draw.viewport import Viewport
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.guard import KeyGuard
from sandtower.ui.widgets.pager import Pager

T = TypeVar("T")

WIDEST = 120


class DialogPager(Pager):
    """A pager as high as its text, with the dialog's keys on its border."""

    def __init__(self, state: ConsoleState, heading: str, keys: Callable[[], Line]) -> None:
        super().__init__(state)
        self._heading, self._keys = heading, keys

    def title(self, width: int) -> Line:
        return self.heading(one_line(self._heading, width))

    def border(self, width: int) -> Border:
        border = super().border(width)
        border.keys = self._keys()
        return border

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        most = max(viewport.height - 4, 1)
        return len(Viewport(self.viewport.sections).view(max(width - 4, 1), most)) + 2


class TextDialog(Dialog[T]):
    """Shows sections of text under a heading."""

    def __init__(
        self, state: ConsoleState, heading: str, sections: list[Section], width: int = WIDEST
    ) -> None:
        super().__init__(state)
        self.pager = DialogPager(state, heading, self.keys)
        self.pager.styles.width = width
        self.pager.viewport = Viewport(sections)

    def compose(self) -> ComposeResult:
        yield self.pager

    def show(self, sections: list[Section]) -> None:
        self.pager.viewport = Viewport(sections)
        self.pager.refresh(layout=True)
        self.state.changed(0)

    def keys(self) -> Line:
        return self.keymap.hints(("close", "search", "copy"))


class GuardedDialog(TextDialog[T]):
    """A dialog with an answer that a key typed ahead cannot give."""

    def __init__(
        self, state: ConsoleState, heading: str, sections: list[Section], width: int = 76
    ) -> None:
        super().__init__(state, heading, sections, width)
        self.guard = KeyGuard(state.keyboard)

    def guarded_hint(self, action: str, label: str | None = None) -> Line:
        """The guard starts to arm when this is drawn, and the hint is faint until it has."""
        self.guard.show(True if self.pager.active else None)
        if wait := self.guard.wait:
            self.state.changed(wait)
        hint = self.keymap.hint(action, label, "warn")
        return hint if self.guard.armed else tint(hint, "faint")

    def finish_if_armed(self, value: T) -> None:
        async def finish() -> None:
            if await self.guard.admits():
                self.finish(value)

        self.state.spawn(finish)
