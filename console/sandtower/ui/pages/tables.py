"""The pages that are one large table."""

from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.ui.pages.page import Page
from sandtower.ui.panes.audit import AuditTable
from sandtower.ui.panes.fleet import FleetTable
from sandtower.ui.panes.leftovers import LeftoverLoader, LeftoverTable
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.records import AuditLoader


class FleetPage(Page):
    """All tasks and the history. Task keys act on every marked row."""

    FOOTER = (
        *("back", "why", "pause", "kill", "resume", "retry", "export", "batch", "dismiss_tasks"),
        *("commands", "new_task", "compare", "check"),
    )

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self.body = self.table = FleetTable(state)

    @property
    def selected_task(self) -> Task | None:
        return self.table.current

    @property
    def chosen_tasks(self) -> list[Task]:
        return self.table.chosen

    @property
    def marked_tasks(self) -> list[Task]:
        return self.table.chosen if self.table.marks else []


class ReaperPage(Page):
    """The back end's containers and volumes, and the cleaning up of them."""

    FOOTER = ("back", "open", "rescue", "stop", "remove", "clean", "commands")

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self._listing = LeftoverLoader(state.link, every=5)
        self._usage = LeftoverLoader(state.link)
        self.body = LeftoverTable(state, self._listing, self._usage)

    def load(self) -> None:
        self._listing.select(cmd.ListLeftovers())
        # Measuring usage takes the back end seconds, so it is fetched less often.
        self._usage.every = 10 + len(self._listing.value or ()) / 2
        self._usage.select(cmd.ListLeftovers(usage=True) if self._listing.value else None)

    def leave(self) -> None:
        self._listing.stop()
        self._usage.stop()


class AuditPage(Page):
    """The audit trail."""

    FOOTER = ("back", "tasks", "fleet", "reaper", "commands")

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self._entries = AuditLoader(state.link, every=2)
        self.body = self._table = AuditTable(state, self._entries)

    def load(self) -> None:
        self._entries.select(self._table.wanted)

    def leave(self) -> None:
        self._entries.stop()
