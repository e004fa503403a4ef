"""The main page's list of tasks."""

from sandtower.core.outside import listens
from sandtower.core.state import Task
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, centre, join, tint
from sandtower.ui.widgets.messages import GoTo
from sandtower.ui.widgets.table import ItemTable


class TaskTable(ItemTable[Task]):
    """What the main page's list and the fleet's table share."""

    def key(self, item: Task) -> str:
        return item.id

    def version(self) -> object:
        return self.link.revision

    def filter_text(self, item: Task) -> str:
        vitals = self.link.vitals.get(item.id)
        word = "stuck" if look.is_stuck(item, vitals) else look.delay(item, vitals) or ""
        words = [item.name, item.id, item.batch, item.state, word, item.spec.prompt[:500]]
        if item.ended:
            words += [look.outcome(item)[1], item.grade or "", self.link.summary.set_aside(item)]
        return " ".join([*words, *item.causes, item.node or ""])

    def standing(self, item: Task) -> tuple[Line, Line, Line]:
        """The cells of its sign, its name and its state. A result that is set aside is dim."""
        vitals = self.link.vitals.get(item.id)
        sign, name, doing = look.glyph(item, vitals), look.name(item), look.doing(item, vitals, 15)
        if aside := self.link.summary.set_aside(item):
            return tint(sign, "dim"), [name[0], Span(f" {aside}", "dim")], tint(doing, "dim")
        return sign, name, doing

    def empty(self, width: int, height: int) -> list[Line]:
        new = self.keymap.hint("new_task", "starts one")
        demo = [Span("sandtower demo", "accent"), Span(" runs samples", "dim")]
        return centre([[Span("No tasks yet.", "dim")], [], new, demo], width, height)


class TaskList(TaskTable):
    """The tasks that have not been dismissed, with the live that need the operator first."""

    HINTS = ("filter", "say", "pause", "kill")
    COLUMNS = (
        Column("", 1),
        Column("TASK", 8, grow=1, tagged=True),
        Column("DOING", 15),
        Column("CPU", 4, right=True),
        Column("MEM", 5, right=True),
        Column("AGE", 4, right=True, needs=52),  # a narrower list keeps its room for names
    )

    _visited: Task | None = None  # one that another page has opened, and that may be dismissed

    def select(self, key: str) -> None:
        self._visited = self.link.tasks.get(key)
        self._built = None
        super().select(key)

    def items(self) -> list[Task]:
        tasks = self.link.summary.ordered
        return [task for task in tasks if not task.dismissed or task is self._visited]

    def shows_hint(self, action: str) -> bool:
        if action == "say" and self.current and not listens(self.current):
            return False
        return super().shows_hint(action)

    def cells(self, item: Task) -> list[Line]:
        usage = look.usage(item, self.link.vitals.get(item.id))
        return [*self.standing(item), *usage, look.age(item.created)]

    def empty(self, width: int, height: int) -> list[Line]:
        if not self.link.tasks:
            return super().empty(width, height)
        hint = self.keymap.hint
        keys = hint("fleet", "lists them"), hint("new_task", "starts one")
        return self.notice(width, height, "All tasks are dismissed.", *keys)

    def title(self, width: int) -> Line:
        return self.heading("Tasks", "tasks")

    def border(self, width: int) -> Border:
        border = super().border(width)
        summary = self.link.summary
        ended, dismissed = len(summary.ended), sum(task.dismissed for task in summary.ended)
        counts = (
            ("live", len(self.link.tasks) - ended),
            ("ended", ended - dismissed),
            ("dismissed", dismissed),
        )
        border.corner = join(([Span(f"{n:,} {word}", "dim")] for word, n in counts if n), " · ")
        return border

    def moved(self) -> None:
        if self.cursor:
            self.state.approvals.choose_task(self.cursor)

    def action_open(self) -> None:
        self.post_message(GoTo("detail"))
