"""All tasks in one sortable table, with totals, and the way into the history."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from sandtower.core.readings import Sample
from sandtower.core.state import END_STATES, Task
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_size, plural
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.prompt import Prompt
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.columns import Column, widths
from sandtower.ui.draw.line import Line, Span, join, measure
from sandtower.ui.draw.meters import gauge, pressure
from sandtower.ui.widgets.task_list import TaskTable

_PAGE = 200
_NO_SAMPLE = Sample(at=0, cpu=-1, memory=-1)
# Figures sort largest first.
_ORDERS: dict[str, Callable[[Task, Sample], Any]] = {
    "DOING": lambda task, sample: 0,
    "CPU": lambda task, sample: -sample.cpu,
    "MEM": lambda task, sample: -sample.memory,
    "PIDS": lambda task, sample: -(sample.pids or 0),
    "TURNS": lambda task, sample: -task.turns,
    "TOKENS": lambda task, sample: -task.tokens_counted,
    "COST": lambda task, sample: -task.cost_counted,
    "AGE": lambda task, sample: task.number,
    "TASK": lambda task, sample: task.name.casefold(),
    "BATCH": lambda task, sample: task.batch,
}


class FleetTable(TaskTable):
    SCOPES: ClassVar[tuple[str, ...]] = ("Fleet", "Marks", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = (
        *("open", "mark", "mark_all", "filter", "sort", "split", "history", "older"),
    )
    COLUMNS = (
        Column("", 1),
        Column("TASK", 14, grow=1, tagged=True),
        Column("ID", 8, needs=130),
        Column("BATCH", 8, needs=110),
        Column("DOING", 15),
        Column("CPU", 5, right=True),
        Column("MEM", 5, right=True),
        Column("PIDS", 5, right=True, needs=100),
        Column("TURNS", 6, right=True, needs=90),
        Column("TOKENS", 7, right=True),
        Column("COST", 8, right=True),
        Column("AGE", 4, right=True),
        Column(" ANSWER OR PROMPT", 14, grow=3, needs=110),
    )

    def __init__(self) -> None:
        super().__init__()
        self._order, self._reversed = "DOING", False
        self._search = ""
        self._found: list[str] = []
        self._before: int | None = None
        self._exhausted = False

    def version(self) -> object:
        vitals = self.session.vitals if self._order in ("CPU", "MEM", "PIDS") else None
        return self.session.revision, self._order, self._reversed, self._search, vitals

    def items(self) -> list[Task]:
        known = self.session.tasks
        tasks = self.session.summary.ordered
        if self._search:
            tasks = [known[task] for task in self._found if task in known]
        if self._order != "DOING":
            tasks.sort(key=lambda task: _ORDERS[self._order](task, self._sample(task)))
        return tasks[::-1] if self._reversed else tasks

    def cells(self, item: Task) -> Sequence[Line]:
        vitals = self.session.vitals.get(item.id)
        pids = self._sample(item).pids
        gist = one_line(item.error or item.answer or item.spec.prompt, 160)
        return (
            look.glyph(item, vitals),
            look.name(item),
            [Span(item.id, "dim")],
            [Span(item.batch, "dim")],
            look.doing(item, vitals, 15),
            *look.usage(item, vitals),
            [
                Span(str(pids), pressure(pids, item.spec.sandbox.pids))
                if pids
                else Span("-", "faint")
            ],
            [Span(str(item.turns))],
            [Span(format_count(item.tokens))],
            [Span(format_cost(item.cost), "" if item.cost else "dim")],
            look.age(item.created),
            [Span(f" {gist}", "bad" if item.error else "" if item.answer else "dim")],
        )

    def headings(self) -> list[Line]:
        arrow = "↑" if self._reversed else "↓"
        return [
            [Span(c.title + arrow, "accent") if c.title == self._order else Span(c.title, "dim")]
            for c in self.COLUMNS
        ]

    def title(self, width: int) -> Line:
        return self.heading(f"History: {self._search}" if self._search else "Fleet", "fleet")

    def preface(self, width: int) -> list[Line]:
        summary, fleet = self.session.summary, self.session.fleet
        groups = ("waiting", "stuck", "working", "queued", "ended")
        counts = join(
            [Span(f"{count:,} "), Span(name, "warn" if name in groups[:2] else "dim")]
            for name in groups
            if (count := len(getattr(summary, name)))
        )
        if fleet is None or (engine := fleet.status.backend) is None:
            return [counts, []]
        samples = [vitals.sample for vitals in fleet.vitals.values() if vitals.sample]
        cores, memory = sum(s.cpu for s in samples) / 100, sum(s.memory for s in samples)
        meters = (
            ("cpu", cores, engine.cpus, f"{cores:.1f}/{plural(engine.cpus, 'core')}"),
            ("mem", memory, engine.memory, f"{format_size(memory)}/{format_size(engine.memory)}"),
            (
                "slots",
                fleet.status.busy,
                fleet.status.slots,
                f"{fleet.status.busy}/{fleet.status.slots}",
            ),
        )
        bar = 8 if width < 110 else 14
        totals = join(
            (
                [Span(f"{name} ", "dim"), *gauge(used, limit, bar), Span(f" {text}")]
                for name, used, limit, text in meters
            ),
            "   ",
        )
        if measure(totals) + measure(counts) + 6 < width:
            return [join([totals, counts], "      "), []]
        return [totals, counts, []]

    def empty(self, width: int, height: int) -> list[Line]:
        if not self._search:
            return super().empty(width, height)
        back = self.ui.keymap.hint("clear", "goes back")
        return self.notice(width, height, "No task in the history matches.", back)

    def offers(self, action: str) -> bool:
        if action == "older":
            return not self._exhausted
        return (action == "clear" and bool(self._search)) or super().offers(action)

    def clicked(self, y: int, double: bool) -> None:
        if y != self.heading_row:
            super().clicked(y, double)
            return
        x = self.ui.mouse_position.x - self.region.x - 3
        for column, size in zip(
            self.COLUMNS, widths(self.COLUMNS, self.size.width - 5), strict=True
        ):
            if size and 0 <= x <= size and column.title in _ORDERS:
                self._reversed = column.title == self._order and not self._reversed
                self._order = column.title
            x -= size + bool(size)

    def do_open(self) -> None:
        if task := self.current:
            self.ui.desk.go(self.ui.desk.main.tab, task.id)

    def do_sort(self) -> None:
        shown = [c.title for c in self.COLUMNS if c.needs < self.size.width - 4]
        orders = [order for order in _ORDERS if order in shown or order == self._order]
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]

    def do_reverse(self) -> None:
        self._reversed = not self._reversed

    def do_clear(self) -> None:
        if not (self.marks or self.filter):
            self._begin("")
        super().do_clear()

    def do_split(self) -> None:
        from sandtower.ui.pages.split import SplitPage

        if tasks := self.chosen if self.marks else self.rows[self.index :]:
            self.ui.desk.show(SplitPage([task.id for task in tasks[:4]]))

    async def do_history(self) -> None:
        hint = "in names, prompts, answers, replies and output"
        if search := (await self.ui.ask(Prompt("search the history", hint=hint)) or "").strip():
            self._begin(search)
            await self.do_older()

    async def do_older(self) -> None:
        search, held = self._search, len(self.session.tasks)
        select = cmd.Selection() if search else cmd.Selection(states=END_STATES)
        while not self._exhausted:
            page = await self.session.call(
                cmd.ListTasks(select=select, search=search, before=self._before, limit=_PAGE)
            )
            if search != self._search:
                return
            self.session.adopt(page)
            self._found += [task.id for task in reversed(page) if task.id not in self._found]
            self._exhausted = len(page) < _PAGE
            self._before = page[0].number if page else self._before
            if search or len(self.session.tasks) > held:
                return
        self.ui.tell("There are no older tasks.")

    def _begin(self, search: str) -> None:
        self._search, self._found, self._before, self._exhausted = search, [], None, False

    def _sample(self, task: Task) -> Sample:
        vitals = self.session.vitals.get(task.id)
        return (vitals and vitals.sample) or _NO_SAMPLE
