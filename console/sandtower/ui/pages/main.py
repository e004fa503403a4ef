"""The main page: tasks and the sandbox on the left, detail and approvals on the right."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from sandtower.core.state import Task
from sandtower.ui.actions import Actor
from sandtower.ui.pages.page import Page
from sandtower.ui.widgets.approvals import Approvals
from sandtower.ui.widgets.files import FilesTab
from sandtower.ui.widgets.network import NetworkTab
from sandtower.ui.widgets.pane import Pane
from sandtower.ui.widgets.processes import ProcessesTab
from sandtower.ui.widgets.receipt import ReceiptTab
from sandtower.ui.widgets.sandbox import SandboxPanel
from sandtower.ui.widgets.tabs import Tab, TranscriptTab
from sandtower.ui.widgets.task_list import TaskList

_ROOMY = 100, 26  # below this size the page shows one pane at a time
_DIFF_LINES = 6  # that a change of one line takes, with its heading


class MainPage(Page):
    DEFAULT_CSS = "MainPage SandboxPanel.fixed { height: 8; }"
    SCOPES: ClassVar[tuple[str, ...]] = ("Panes", "Tabs")
    FOOTER = (
        *("panes", "fleet", "reaper", "new_task", "why", "attention"),
        *("shell", "zoom", "commands", "audit", "limits", "export"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.tasks = TaskList()
        self.approvals = Approvals()
        self.tabs: list[Tab] = [
            TranscriptTab(),
            ProcessesTab(),
            NetworkTab(),
            FilesTab(),
            ReceiptTab(),
        ]
        self.tab = self.tabs[0]
        self.pane: Pane = self.tasks
        self._left = Vertical(self.tasks, SandboxPanel().add_class("fixed"))
        self._right = Vertical(*self.tabs, self.approvals)
        self._zoomed = False
        self._arranged: object = None

    def panes(self) -> ComposeResult:
        self._arrange()
        yield Horizontal(self._left, self._right)

    @property
    def task_shown(self) -> Task | None:
        return self.tasks.current

    def actors(self) -> list[Actor]:
        actors = super().actors()
        if self.focused is not self.approvals:
            return actors
        # A reason typed after an `n` that came too early must not be taken for task keys.
        unarmed = self.ui.session.requests and not self.approvals.guard.armed
        if unarmed and self.ui.desk.operations in actors:
            actors.remove(self.ui.desk.operations)
        return [self.approvals.decisions, *actors]

    def paint(self) -> None:
        if isinstance(self.focused, Pane):
            self.pane = self.focused
        self._arrange()
        super().paint()

    def on_screen_suspend(self) -> None:
        self.approvals.stand_down()

    def on_resize(self) -> None:
        self._arrange()

    def go(self, pane: Pane) -> None:
        if pane is not self.pane:
            self.approvals.stand_down()
        self.pane = pane
        self._arrange()
        self.set_focus(pane, scroll_visible=False)
        if pane is self.approvals:
            self.approvals.point_at_task()

    def show_tab(self, index: int) -> None:
        self.tab = self.tabs[index % len(self.tabs)]
        self.go(self.tab)

    def offers(self, action: str) -> bool:
        return action != "zoom" or self._roomy

    def back(self) -> None:
        if not self._zoomed:
            self.go(self.tasks)
        self._zoomed = False

    def do_next_pane(self) -> None:
        self._step(1)

    def do_previous_pane(self) -> None:
        self._step(-1)

    def do_next_tab(self) -> None:
        self.show_tab(self.tabs.index(self.tab) + 1)

    def do_previous_tab(self) -> None:
        self.show_tab(self.tabs.index(self.tab) - 1)

    def do_zoom(self) -> None:
        self._zoomed = not self._zoomed

    def _step(self, step: int) -> None:
        panes = [self.tasks, self.tab, self.approvals]
        self.go(panes[(panes.index(self.pane) + step) % len(panes)])

    @property
    def _roomy(self) -> bool:
        return self.app.size.width >= _ROOMY[0] and self.app.size.height >= _ROOMY[1]

    def _arrange(self) -> None:
        alone = self.pane if self._zoomed or not self._roomy else None
        self.approvals.sync()
        share = "0.7fr"
        if self.pane is self.approvals and (request := self.approvals.queue.selected):
            lines, height = request.content.count("\n"), self.app.size.height
            lines += 0 if request.previous is None else _DIFF_LINES
            if lines > height // 4:
                share = "4fr"
            elif lines >= height // 9:
                share = "1.3fr"
        approvals = "1fr" if alone else share if self.ui.session.requests else 3
        left = "1fr" if alone else min(max(self.app.size.width * 13 // 30, 46), 76)
        wanted = self.pane is self.approvals or (not alone and bool(self.ui.session.requests))
        if (arrangement := (alone, self.tab, approvals, wanted, left)) == self._arranged:
            return
        self._arranged = arrangement
        self._left.display = alone in (None, self.tasks)
        self._left.styles.width = left
        self._right.display = alone is not self.tasks
        for tab in self.tabs:
            tab.display = tab is self.tab and alone is not self.approvals
        self.approvals.display = wanted
        self.approvals.styles.height = approvals
