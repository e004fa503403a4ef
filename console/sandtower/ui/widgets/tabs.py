"""What the detail tabs share: their task, and the title that switches between them."""

from typing import ClassVar

from textual import events

from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.ui.draw.line import Line, Span, elide, join, measure, plain
from sandtower.ui.widgets.pane import Pane
from sandtower.ui.widgets.transcript import Transcript

NAMES = ("Transcript", "Processes", "Network", "Files", "Receipt")


class Tab(Pane):
    NAME: ClassVar[str]

    @property
    def subject(self) -> Task | None:
        return self.ui.desk.main.task_shown

    def title(self, width: int) -> Line:
        on = "accent bold underline" if self.active else "bold underline"
        tabs = join([Span(name, on if name == self.NAME else "dim")] for name in NAMES)
        room = width - measure(tabs) - 11
        if room < 8:
            tabs, room = [Span(self.NAME, on)], width - 24
        name = one_line(self.subject.name) if self.subject else "Detail"
        name = plain(elide([Span(name)], max(room, 4)))
        return [*self.heading(name, "detail"), Span(" ─ ", "faint"), *tabs]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        top = self.lines[0] if self.lines and event.y == 0 else []
        for n, span in enumerate(top):
            start = measure(top[:n])
            if n > 3 and span.text in NAMES and start <= event.x < start + len(span.text):
                self.ui.desk.main.show_tab(NAMES.index(span.text))


class TranscriptTab(Tab, Transcript):
    NAME = "Transcript"
    HINTS: ClassVar[tuple[str, ...]] = (*Transcript.HINTS, "next_tab")
