"""Up to four live transcripts side by side."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.pages.page import Page
from sandtower.ui.widgets.transcript import Transcript

_NARROWEST = 48


class Pinned(Transcript):
    def __init__(self, task: str) -> None:
        super().__init__()
        self._pinned = task

    @property
    def subject(self) -> Task | None:
        return self.session.tasks.get(self._pinned)

    def title(self, width: int) -> Line:
        return self.heading(one_line(self.subject.name, 40) if self.subject else "Gone")

    def frame(self, width: int) -> Frame:
        frame = super().frame(width)
        if task := self.subject:
            vitals = self.session.vitals.get(task.id)
            frame.corner = [*look.glyph(task, vitals), Span(" "), *look.doing(task, vitals)]
        return frame


class SplitPage(Page):
    SCOPES: ClassVar[tuple[str, ...]] = ("Panes",)
    FOOTER = ("back", "next_pane", "zoom", "why", "say", "approvals", "commands")

    def __init__(self, tasks: list[str]) -> None:
        super().__init__()
        self._transcripts = [Pinned(task) for task in tasks]
        self._zoomed = False

    def panes(self) -> ComposeResult:
        count = len(self._transcripts)
        across = count if self.app.size.width // count >= _NARROWEST else 2
        starts = range(0, count, across)
        yield Vertical(*(Horizontal(*self._transcripts[n : n + across]) for n in starts))

    @property
    def task_shown(self) -> Task | None:
        return self.focused.subject if isinstance(self.focused, Pinned) else None

    def back(self) -> None:
        if self._zoomed:
            self.do_zoom()
        else:
            self.ui.perform("fleet")

    def do_next_pane(self) -> None:
        self.focus_next()

    def do_previous_pane(self) -> None:
        self.focus_previous()

    def do_zoom(self) -> None:
        self._zoomed = not self._zoomed
        for transcript in self._transcripts:
            transcript.display = transcript is self.focused or not self._zoomed
        for row in self.query(Horizontal):
            row.display = any(child.display for child in row.children)
