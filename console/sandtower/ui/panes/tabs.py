"""What the detail tabs share: their task, and the title that switches between them."""

from dataclasses import dataclass
from typing import ClassVar

from textual.message import Message

from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.ui.draw.line import Line, Span, elide, join, measure, plain
from sandtower.ui.widgets.pane import Pane

NAMES = ("Transcript", "Processes", "Network", "Files", "Changes", "Receipt")
_SHORT_NAMES = {"Processes": "Procs", "Network": "Net"}


@dataclass
class ShowTab(Message):
    """Asks the main page to show the tab with this index in `NAMES`."""

    index: int


class DetailTab(Pane):
    """One of the panes that take turns to show the selected task."""

    NAME: ClassVar[str]

    @property
    def subject(self) -> Task | None:
        return self.state.detail.task

    def title(self, width: int) -> Line:
        on = "accent bold underline" if self.active else "bold underline"
        for labels in ({}, _SHORT_NAMES):
            tabs = join(
                [Span(labels.get(name, name), on if name == self.NAME else "dim", f"show_tab({n})")]
                for n, name in enumerate(NAMES)
            )
            if (room := width - measure(tabs) - 11) >= 12:
                break
        if room < 8:
            tabs, room = [Span(self.NAME, on)], width - 24
        name = one_line(self.subject.name) if self.subject else "Detail"
        name = plain(elide([Span(name)], max(room, 4)))
        return [*self.heading(name, "detail"), Span(" ─ ", "faint"), *tabs]

    def action_show_tab(self, index: int) -> None:
        self.post_message(ShowTab(index))
