"""Questions whose dangerous answer a key typed ahead cannot give."""

from collections.abc import Sequence
from typing import ClassVar, Literal, TypeVar

from sandtower.core.units import plural
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.line import Line, join, tint
from sandtower.ui.draw.rows import Listing, Row, Section
from sandtower.ui.state.guard import Guard

T = TypeVar("T")


class Guarded(Sheet[T]):
    WIDTH = 76

    def __init__(self, heading: str, parts: Sequence[str | Section]) -> None:
        sections = [Listing(part, words=True) if isinstance(part, str) else part for part in parts]
        super().__init__(heading, [[Row()], *sections, [Row()]])
        self.guard = Guard(self.ui.keyboard)

    def guarded(self, action: str, label: str | None = None) -> Line:
        self.guard.show(self.text.active or None)
        if wait := self.guard.wait:
            self.ui.repaint(wait)
        hint = self.ui.keymap.hint(action, label, "warn")
        return hint if self.guard.armed else tint(hint, "faint")


class Confirm(Guarded[bool]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Confirmations", "Dialogs")

    def __init__(self, question: str, parts: Sequence[str | Section], verb: str) -> None:
        super().__init__(question, parts)
        self._verb = verb

    def keys(self) -> Line:
        cancel = self.ui.keymap.hint("decline", "cancel")
        return join([self.guarded("confirm", self._verb), cancel], "   ")

    async def do_confirm(self) -> None:
        if await self.guard.admits():
            self.finish(True)

    def do_decline(self) -> None:
        self.finish(False)


class Quit(Guarded[Literal["leave", "stop"]]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Quitting", "Dialogs")

    def __init__(self, live: int) -> None:
        text = (
            f"{plural(live, 'task is', 'tasks are')} still live. Left running, tasks go on "
            "without a console, and `sandtower` opens it again. Stopped, they are killed."
        )
        super().__init__("Quit", [text])

    def keys(self) -> Line:
        hint = self.ui.keymap.hint
        return join([hint("leave"), self.guarded("stop_all"), hint("close", "stay")], "   ")

    def do_leave(self) -> None:
        self.finish("leave")

    async def do_stop_all(self) -> None:
        if await self.guard.admits():
            self.finish("stop")
