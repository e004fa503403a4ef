"""What pages and dialogs share: they paint their widgets, and say who takes keys."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, TypeVar, cast

from textual.screen import Screen

from sandtower.ui.actions import Actor
from sandtower.ui.widgets.canvas import Canvas

if TYPE_CHECKING:
    from sandtower.ui.app import Console

T = TypeVar("T")


class View(Screen[T], Actor, inherit_bindings=False):
    @property
    def ui(self) -> "Console":
        return cast("Console", self.app)

    @property
    def typing(self) -> bool:
        """Whether keys go to a text field first."""
        return self.focused is not None and not isinstance(self.focused, Actor)

    async def typed(self) -> None:
        """Wait until the text field has taken in the characters that are on their way to it."""
        taken = asyncio.Event()
        if self.focused and self.focused.call_later(taken.set):
            with contextlib.suppress(TimeoutError):  # its dialog may be closing
                await asyncio.wait_for(taken.wait(), 2)

    async def edit(self, key: str) -> bool:
        """Do what the text field binds to a key. Textual would let later characters overtake it."""
        bound = self.active_bindings.get(key)
        return bound is not None and await self.app.run_action(bound.binding.action, bound.node)

    def actors(self) -> list[Actor]:
        """Nearest first."""
        return [self.focused, self] if isinstance(self.focused, Actor) else [self]

    def paint(self) -> None:
        for canvas in self.walk_children(Canvas):
            if canvas.showing:
                canvas.paint()
