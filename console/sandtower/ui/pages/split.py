"""The page of transcripts side by side."""

from collections.abc import Sequence

from textual.containers import Horizontal, Vertical

from sandtower.core.state import Task
from sandtower.ui.keymap import bindings
from sandtower.ui.pages.page import PAGE_SCOPES, Page
from sandtower.ui.panes.transcript import PinnedTranscript
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.transcript import TranscriptLoader
from sandtower.ui.widgets.messages import GoTo

_NARROWEST = 48


class SplitPage(Page):
    """Up to four live transcripts. Task keys act on the one with the focus."""

    BINDINGS = bindings("Panes", *PAGE_SCOPES)
    FOOTER = ("back", "next_pane", "zoom", "why", "say", "approvals", "commands")

    def __init__(self, state: ConsoleState, tasks: Sequence[str]) -> None:
        super().__init__(state)
        self._loaders = {task: TranscriptLoader(state.link) for task in tasks}
        self._transcripts = [PinnedTranscript(state, loader) for loader in self._loaders.values()]
        self._zoomed = False
        across = len(tasks) if self.app.size.width // len(tasks) >= _NARROWEST else 2
        starts = range(0, len(tasks), across)
        self.body = Vertical(*(Horizontal(*self._transcripts[n : n + across]) for n in starts))

    def load(self) -> None:
        for task, loader in self._loaders.items():
            loader.select(task)

    def leave(self) -> None:
        for loader in self._loaders.values():
            self.state.spawn(loader.close)

    @property
    def selected_task(self) -> Task | None:
        return self.focused.subject if isinstance(self.focused, PinnedTranscript) else None

    def action_back(self) -> None:
        if self._zoomed:
            self.action_zoom()
        else:
            self.post_message(GoTo("fleet"))

    def action_next_pane(self) -> None:
        self.focus_next()

    def action_previous_pane(self) -> None:
        self.focus_previous()

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        for transcript in self._transcripts:
            transcript.display = transcript is self.focused or not self._zoomed
        for row in self.query(Horizontal):
            row.display = any(child.display for child in row.children)
