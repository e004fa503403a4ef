"""The way between the pages."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from textual.app import App

from sandtower.ui.dialogs.dialog import Dialog
from sandtower.ui.pages.main import MainPage
from sandtower.ui.pages.page import Page
from sandtower.ui.pages.split import ComparePage, SideBySidePage, SplitPage
from sandtower.ui.pages.tables import AuditPage, FleetPage, ReaperPage
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.line_view import LineView
from sandtower.ui.widgets.messages import Destination
from sandtower.ui.widgets.pane import Pane

if TYPE_CHECKING:
    from sandtower.ui.pages.batch import BatchPage


class Navigator:
    """Keeps the main page at the bottom of the stack of screens, and at most one page over it."""

    def __init__(self, app: App[Any], state: ConsoleState) -> None:
        self.main = MainPage(state)
        self.page: Page = self.main
        self._app, self._state = app, state
        self._attended = ""  # the task that `attention` last went to
        self._way_back: Destination = "main"  # from tasks that stand side by side

    def update(self) -> None:
        """Load for the page that shows, and then paint it and the dialogs over it."""
        stack = self._app.screen_stack
        if self.page not in stack or not self.page.is_mounted:
            return
        self.page.load()
        for screen in stack[stack.index(self.page) :]:
            for view in screen.walk_children(LineView):
                if view.showing:
                    view.paint()

    def go(self, destination: Destination, tasks: Sequence[str] = ()) -> None:
        match destination:
            case "main":
                self._show(self.main)
            case "tasks" | "detail" | "approvals":
                main = self.main
                panes = {"tasks": main.tasks, "detail": main.tab, "approvals": main.approvals}
                self._show_pane(panes[destination], tasks)
            case "changes":
                self._show_pane(self.main.changes, tasks)
            case "batch":
                self._show_batch(tasks)
                self._way_back = "batch"
            case "attention":
                self._go_to_next_in_need()
            case "fleet":
                if self.page is self.main and self.main.tasks.cursor:
                    self._fleet.table.select(self.main.tasks.cursor)
                self._show(self._fleet)
                self._way_back = "fleet"
            case "split":
                self._show(SplitPage(self._state, tasks, self._way_back))
            case "compare":
                self._show(ComparePage(self._state, tasks, self._way_back))
            case "reaper":
                self._show(ReaperPage(self._state))
            case "audit":
                self._show(AuditPage(self._state))

    @cached_property
    def _fleet(self) -> FleetPage:
        """It is installed, so that its order, filter and marks outlast a visit to another page."""
        page = FleetPage(self._state)
        self._app.install_screen(page, "fleet")
        return page

    @cached_property
    def _batch(self) -> "BatchPage":
        """It is installed too, so that the operator comes back to the same group and task."""
        from sandtower.ui.pages.batch import BatchPage  # The console starts without it.

        page = BatchPage(self._state)
        self._app.install_screen(page, "batch")
        return page

    def _show_batch(self, tasks: Sequence[str]) -> None:
        if tasks:
            self._batch.open_on(self._state.link.tasks.get(tasks[0]))
        elif not isinstance(self.page, SideBySidePage):
            self._batch.open_on(self.main.selected_task)
        self._show(self._batch)

    def _show(self, page: Page) -> None:
        if page is self._app.screen:
            return
        while (top := self._app.screen) is not self.main:
            if isinstance(top, Dialog):
                top.finish(None)
            else:
                self._app.pop_screen()
        self.page.leave()
        self.page = page
        if page is self.main:
            self._way_back = "main"
        else:
            self._app.push_screen(page)

    def _show_pane(self, pane: Pane, tasks: Sequence[str]) -> None:
        self._show(self.main)
        if tasks:
            self.main.tasks.select(tasks[0])
            self._state.approvals.choose_task(tasks[0])
        self.main.go(pane)

    def _go_to_next_in_need(self) -> None:
        """Go to the first task that needs the operator, or to the next if it is selected."""
        summary = self._state.link.summary
        alarmed = [task for task in summary.working if task.alarms]
        ids = [task.id for task in (*summary.stuck, *alarmed, *summary.waiting, *summary.troubled)]
        if not ids:
            self._state.tell("No task needs you.")
            return
        again = self._attended in ids and self._attended == self.main.tasks.cursor
        index = ids.index(self._attended) + 1 if again else 0
        self._attended = ids[index % len(ids)]
        self._show_pane(self.main.tasks, [self._attended])
