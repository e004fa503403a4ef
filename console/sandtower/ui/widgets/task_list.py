"""The main page's list of tasks."""

from collections.abc import Sequence
from typing import ClassVar

from sandtower.core.state import Task
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, centre, join
from sandtower.ui.widgets.table import Table


class TaskTable(Table[Task]):
    def key(self, item: Task) -> str:
        return item.id

    def version(self) -> object:
        return self.session.revision

    def accepts(self, item: Task, words: list[str]) -> bool:
        return look.matches(item, self.session.vitals.get(item.id), words)

    def empty(self, width: int, height: int) -> list[Line]:
        new = self.ui.keymap.hint("new_task", "starts one")
        demo = [Span("sandtower demo", "accent"), Span(" runs samples", "dim")]
        lines = [[Span("No tasks yet.", "dim")], [], new, demo]
        return centre(lines, width, height)


class TaskList(TaskTable):
    HINTS: ClassVar[tuple[str, ...]] = ("filter", "say", "pause", "kill")
    COLUMNS = (
        Column("", 1),
        Column("TASK", 8, grow=1, tagged=True),
        Column("DOING", 15),
        Column("CPU", 4, right=True),
        Column("MEM", 5, right=True),
        Column("AGE", 4, right=True, needs=52),  # a narrower list keeps its room for names
    )

    def items(self) -> list[Task]:
        return self.session.summary.ordered

    def cells(self, item: Task) -> Sequence[Line]:
        vitals = self.session.vitals.get(item.id)
        return (
            look.glyph(item, vitals),
            look.name(item),
            look.doing(item, vitals, 15),
            *look.usage(item, vitals),
            look.age(item.created),
        )

    def title(self, width: int) -> Line:
        return self.heading("Tasks", "tasks")

    def frame(self, width: int) -> Frame:
        frame = super().frame(width)
        summary = self.session.summary
        ended = len(summary.ended)
        counts = (("live", len(self.session.tasks) - ended), ("ended", ended))
        frame.corner = join(([Span(f"{n:,} {word}", "dim")] for word, n in counts if n), " · ")
        return frame

    def moved(self) -> None:
        if self.cursor:
            self.ui.desk.main.approvals.show_task(self.cursor)

    def do_open(self) -> None:
        self.ui.perform("detail")
