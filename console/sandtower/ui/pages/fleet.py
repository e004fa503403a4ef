"""The fleet view."""

from textual.app import ComposeResult

from sandtower.core.state import Task
from sandtower.ui.pages.page import Page
from sandtower.ui.widgets.fleet import FleetTable


class FleetPage(Page):
    FOOTER = ("back", "why", "pause", "kill", "resume", "retry", "export", "new_task", "commands")

    def __init__(self) -> None:
        super().__init__()
        self.table = FleetTable()

    def panes(self) -> ComposeResult:
        yield self.table

    @property
    def task_shown(self) -> Task | None:
        return self.table.current

    @property
    def tasks_chosen(self) -> list[Task]:
        return self.table.chosen
