"""The page of transcripts, or of changes, side by side."""

from collections.abc import Sequence
from typing import ClassVar

from textual.containers import Horizontal, Vertical

from sandtower.core.state import Task
from sandtower.ui.keymap import bindings
from sandtower.ui.pages.page import PAGE_SCOPES, Page
from sandtower.ui.panes.changes import PinnedChanges
from sandtower.ui.panes.transcript import PinnedTranscript
from sandtower.ui.state.changes import ChangesLoader
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.transcript import TranscriptLoader
from sandtower.ui.widgets.messages import Destination, GoTo
from sandtower.ui.widgets.pane import Pane


class SideBySidePage(Page):
    """A pane for each of up to four tasks. Task keys act on the one with the focus."""

    BINDINGS = bindings("Panes", *PAGE_SCOPES)
    NARROWEST: ClassVar[int] = 48  # of a pane, below which there are two in each row

    def __init__(self, state: ConsoleState, panes: dict[str, Pane], back: Destination) -> None:
        super().__init__(state)
        self._panes, self._back = panes, back
        self._zoomed = False
        across = len(panes) if self.app.size.width // len(panes) >= self.NARROWEST else 2
        shown, starts = list(panes.values()), range(0, len(panes), across)
        self.body = Vertical(*(Horizontal(*shown[n : n + across]) for n in starts))

    @property
    def selected_task(self) -> Task | None:
        focused = (task for task, pane in self._panes.items() if pane is self.focused)
        return self.state.link.tasks.get(next(focused, ""))

    def action_back(self) -> None:
        if self._zoomed:
            self.action_zoom()
        else:
            self.post_message(GoTo(self._back))

    def action_next_pane(self) -> None:
        self.focus_next()

    def action_previous_pane(self) -> None:
        self.focus_previous()

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        for pane in self._panes.values():
            pane.display = pane is self.focused or not self._zoomed
        for row in self.query(Horizontal):
            row.display = any(child.display for child in row.children)


class SplitPage(SideBySidePage):
    """Live transcripts side by side."""

    FOOTER = ("back", "next_pane", "zoom", "why", "say", "compare", "approvals", "commands")

    def __init__(self, state: ConsoleState, tasks: Sequence[str], back: Destination) -> None:
        self._loaders = {task: TranscriptLoader(state.link) for task in tasks}
        loaders = self._loaders.items()
        super().__init__(state, {task: PinnedTranscript(state, one) for task, one in loaders}, back)

    def load(self) -> None:
        for task, loader in self._loaders.items():
            loader.select(task)

    def leave(self) -> None:
        for loader in self._loaders.values():
            self.state.spawn(loader.close)

    def action_compare(self) -> None:
        self.post_message(GoTo("compare", list(self._loaders)))


class ComparePage(SideBySidePage):
    """Changes side by side. Each pane shows the file that is selected in the focused one, if it
    has changed that too. The key that opened the page shows the same tasks' transcripts."""

    FOOTER = ("back", "next_pane", "zoom", "grade_passed", "grade_failed", "why", "commands")
    NARROWEST = 40

    def __init__(self, state: ConsoleState, tasks: Sequence[str], back: Destination) -> None:
        self._changes = {task: PinnedChanges(state, ChangesLoader(state.link)) for task in tasks}
        super().__init__(state, dict(self._changes), back)

    def load(self) -> None:
        file = self.focused.current if isinstance(self.focused, PinnedChanges) else None
        for task, pane in self._changes.items():
            pane.loader.follow(self.state.link.tasks.get(task))
            if file:
                pane.look_at(file.path)
            pane.loader.show(pane.current)

    def leave(self) -> None:
        for pane in self._changes.values():
            pane.loader.follow(None)

    def action_compare(self) -> None:
        self.post_message(GoTo("split", list(self._changes)))
