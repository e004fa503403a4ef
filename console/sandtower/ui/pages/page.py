"""A full screen: the header, its own panes, and the footer."""

from typing import ClassVar

from textual.app import ComposeResult

from sandtower.core.state import Task
from sandtower.ui.actions import Actor
from sandtower.ui.pages.view import View
from sandtower.ui.widgets.footer import Footer
from sandtower.ui.widgets.header import Header


class Page(View[None]):
    DEFAULT_CSS = "Page Pane { height: 1fr; width: 1fr; }"
    FOOTER: ClassVar[tuple[str, ...]]

    def panes(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Header()
        yield from self.panes()
        yield Footer(self.FOOTER)

    def on_mount(self) -> None:
        self.set_focus(self.focus_chain[0])

    @property
    def task_shown(self) -> Task | None:
        """The task that task keys act on."""
        return None

    @property
    def tasks_chosen(self) -> list[Task]:
        """The tasks for a key that can act on several."""
        return [task] if (task := self.task_shown) else []

    def back(self) -> None:
        self.ui.desk.show(self.ui.desk.main)

    def paint(self) -> None:
        self.ui.terminal.set_title(self.ui.desk.title())
        super().paint()

    def on_screen_resume(self) -> None:
        self.ui.repaint(0)

    def actors(self) -> list[Actor]:
        desk = self.ui.desk
        return [*super().actors(), *([desk.operations] if self.task_shown else []), desk]
