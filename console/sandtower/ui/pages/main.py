"""The main page: tasks and the sandbox on the left, detail and approvals on the right."""

from functools import partialmethod

from textual.containers import Horizontal, Vertical

from sandtower.core.state import Task
from sandtower.ui.keymap import bindings
from sandtower.ui.pages.page import PAGE_SCOPES, RESULT_ACTIONS, TASK_ACTIONS, Page
from sandtower.ui.panes.approvals import ApprovalsPane
from sandtower.ui.panes.changes import ChangesTab
from sandtower.ui.panes.files import FilesTab
from sandtower.ui.panes.network import NetworkTab
from sandtower.ui.panes.processes import ProcessesTab
from sandtower.ui.panes.receipt import ReceiptTab
from sandtower.ui.panes.sandbox import SandboxPanel
from sandtower.ui.panes.tabs import DetailTab, ShowTab
from sandtower.ui.panes.task_list import TaskList
from sandtower.ui.panes.transcript import TranscriptTab
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.pane import Pane

_ROOMY = 100, 26  # below this size the page shows one pane at a time
_SHARES = 0.7, 1.3, 4  # of the Approvals pane, beside the detail's 1


class MainPage(Page):
    """On a small terminal, or when zoomed, it shows only the pane with the focus."""

    BINDINGS = bindings("Panes", "Tabs", *PAGE_SCOPES)
    ADVISES = True
    FOOTER = (
        *("panes", "fleet", "batch", "new_task", "why", "attention", "reaper"),
        *("commands", "shell", "zoom", "audit", "changes", "limits", "export"),
    )

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self.tasks = TaskList(state)
        self.approvals = ApprovalsPane(state)
        self.changes = ChangesTab(state, state.detail.changes)
        self.tabs: list[DetailTab] = [
            TranscriptTab(state, state.detail.transcript),
            ProcessesTab(state, state.detail.processes),
            NetworkTab(state),
            FilesTab(state, state.detail.files),
            self.changes,
            ReceiptTab(state),
        ]
        self.tab = self.tabs[0]
        self.pane: Pane = self.tasks  # It has the focus, unless the terminal has lost it.
        self._left = Vertical(self.tasks, SandboxPanel(state).add_class("fixed"))
        self._right = Vertical(*self.tabs, self.approvals)
        self._zoomed = False
        self._arranged: object = None
        self._followed: str | None = None  # the request whose task was last selected
        self.body = Horizontal(self._left, self._right)
        self._arrange()

    @property
    def selected_task(self) -> Task | None:
        return self.tasks.current

    def load(self) -> None:
        if isinstance(self.focused, Pane):
            self.pane = self.focused
        self.state.approvals.focused = self.focused is self.approvals
        self.state.approvals.refresh()
        self._follow_request()
        self._arrange()
        in_view: list[object] = [self.state.detail.samples] if self._left.display else []
        if self.tab.showing:
            in_view.append(self.tab.loader)
        self.state.detail.select(self.selected_task, in_view)
        self.state.detail.changes.show(self.changes.current)

    def leave(self) -> None:
        self.state.approvals.focused = False
        self.state.approvals.disarm()
        self.state.detail.select(self.selected_task, in_view=[])

    def on_screen_suspend(self) -> None:
        self.state.approvals.disarm()

    def on_resize(self) -> None:
        self._arrange()
        self.state.changed(0)

    def on_show_tab(self, message: ShowTab) -> None:
        self._step_tab(message.index - self.tabs.index(self.tab))
        self.state.changed(0)

    def go(self, pane: Pane) -> None:
        queue = self.state.approvals
        if pane is not self.pane:
            queue.disarm()
        queue.refresh()
        self.pane = pane
        if isinstance(pane, DetailTab):
            self.tab = pane
        self._arrange()
        self.set_focus(pane, scroll_visible=False)
        self._followed = None
        self._follow_request()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # A reason typed after an `n` that came too early must not be taken for task keys.
        reviewing = self.focused is self.approvals and self.state.link.requests
        if action in TASK_ACTIONS and reviewing and not self.state.approvals.guard.armed:
            return False
        if action in RESULT_ACTIONS and reviewing:
            return False
        return self._roomy if action == "zoom" else super().check_action(action, parameters)

    def action_back(self) -> None:
        if not self._zoomed:
            self.go(self.tasks)
        self._zoomed = False

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed

    def _follow_request(self) -> None:
        """While the Approvals pane has the focus, the detail goes to each request's task."""
        review = self.state.approvals.selected if self.pane is self.approvals else None
        if review and review.request.id != self._followed:
            self.tasks.select(review.request.task)
        self._followed = review.request.id if review else None

    def _step_tab(self, step: int) -> None:
        self.go(self.tabs[(self.tabs.index(self.tab) + step) % len(self.tabs)])

    def _step_pane(self, step: int) -> None:
        panes = [self.tasks, self.tab, self.approvals]
        self.go(panes[(panes.index(self.pane) + step) % len(panes)])

    action_next_tab = partialmethod(_step_tab, 1)
    action_previous_tab = partialmethod(_step_tab, -1)
    action_next_pane = partialmethod(_step_pane, 1)
    action_previous_pane = partialmethod(_step_pane, -1)

    @property
    def _roomy(self) -> bool:
        return self.app.size.width >= _ROOMY[0] and self.app.size.height >= _ROOMY[1]

    @property
    def _left_width(self) -> int:
        return min(max(self.app.size.width * 13 // 30, 46), 76)

    def _arrange(self) -> None:
        alone = self.pane if self._zoomed or not self._roomy else None
        waiting = bool(self.state.link.requests)
        show_approvals = self.pane is self.approvals or (waiting and not alone)
        left_width = "1fr" if alone else self._left_width
        approvals_height = "1fr" if alone else self._approvals_height()
        arrangement = alone, self.tab, show_approvals, left_width, approvals_height
        if arrangement == self._arranged:
            return
        self._arranged = arrangement
        self._left.display = alone in (None, self.tasks)
        self._left.styles.width = left_width
        self._right.display = alone is not self.tasks
        for tab in self.tabs:
            tab.display = tab is self.tab and alone is not self.approvals
        self.approvals.display = show_approvals
        self.approvals.styles.height = approvals_height

    def _approvals_height(self) -> str | int:
        """The pane grows with the request while it has the focus."""
        review = self.state.approvals.selected
        if not self.state.link.requests:
            return 3
        if review is None or self.pane is not self.approvals:
            return "0.7fr"
        width, height = self.app.size
        wanted = self.approvals.lines_wanted(review, width - self._left_width - 4)
        enough = (share for share in _SHARES if (height - 2) * share / (share + 1) >= wanted)
        return f"{next(enough, _SHARES[-1])}fr"
