"""What pages and dialogs share: they paint their widgets, and say who takes keys."""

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

    def actors(self) -> list[Actor]:
        """Nearest first."""
        return [self.focused, self] if isinstance(self.focused, Actor) else [self]

    def paint(self) -> None:
        for canvas in self.walk_children(Canvas):
            if canvas.showing:
                canvas.paint()
