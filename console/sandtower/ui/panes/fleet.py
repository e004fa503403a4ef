"""All tasks in one sortable table, with totals, and the way into the history."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sandtower.core.readings import Sample
from sandtower.core.state import Task
from sandtower.core.synopsis import synopsis
from sandtower.core.text import one_line
from sandtower.core.units import format_size, plural
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, join, measure
from sandtower.ui.draw.meters import gauge, pressure
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.task_list import TaskTable
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.records import PastTasks
from sandtower.ui.widgets.messages import MOST_SIDE_BY_SIDE, AskText, GoTo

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
    "NODE": lambda task, sample: (task.node is None, task.node),
}
_NARROWEST_NODE, _WIDEST_NODE = 8, 20


class FleetTable(TaskTable):
    """All tasks, or those that a search of the history found, beneath the fleet's totals."""

    BINDINGS = bindings("Fleet", "Marks", "Lists", "Moving")
    HINTS = ("open", "mark", "mark_all", "filter", "sort", "split", "history", "older")
    COLUMNS = (
        Column("", 1),
        Column("TASK", 14, grow=1, tagged=True),
        Column("ID", 8, needs=130),
        Column("BATCH", 8, needs=110),
        Column("NODE", 0, elided=True),  # `columns` gives it a width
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

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self._order, self._reversed = "DOING", False
        self._past = PastTasks(self.link)

    def version(self) -> object:
        vitals = self.link.vitals if self._order in ("CPU", "MEM", "PIDS") else None
        return self.link.revision, self._order, self._reversed, self._past, vitals

    def columns(self) -> tuple[Column, ...]:
        longest = self.link.summary.longest_node
        # Every other column keeps its room, so this one has only what they leave.
        room = self.size.width - 4
        others = [c for c in self.COLUMNS if c.title != "NODE" and c.needs <= room]
        spare = room - sum(column.width + 1 for column in others)
        width = min(max(longest, 5), _WIDEST_NODE, spare)
        if not longest or width < min(longest, _NARROWEST_NODE):
            width = 0
        return tuple(replace(c, width=width) if c.title == "NODE" else c for c in self.COLUMNS)

    def items(self) -> list[Task]:
        known = self.link.tasks
        tasks = self.link.summary.ordered
        if self._past.search:
            tasks = [known[task] for task in self._past.found if task in known]
        if self._order != "DOING":
            tasks.sort(key=lambda task: _ORDERS[self._order](task, self._sample(task)))
        return tasks[::-1] if self._reversed else tasks

    def cells(self, item: Task) -> list[Line]:
        vitals = self.link.vitals.get(item.id)
        pids = self._sample(item).pids
        processes = (
            Span(str(pids), pressure(pids, item.spec.sandbox.pids)) if pids else look.NO_FIGURE
        )
        answer = synopsis(item.answer or "")
        gist = one_line(self.link.adviser.error_of(item) or answer or item.spec.prompt, 160)
        sign, name, doing = self.standing(item)
        expected = one_line(item.spec.grading.expected or "", 24) if item.answer else ""
        return [
            sign,
            name,
            [Span(item.id, "dim")],
            [Span(item.batch, "dim")],
            [Span(one_line(item.node), "dim")] if item.node else [look.NO_FIGURE],
            doing,
            *look.usage(item, vitals),
            [processes],
            [Span(str(item.turns))],
            *look.spending(item),
            look.age(item.created),
            [
                Span(f" expected {expected}:" if expected else "", "dim"),
                Span(f" {gist}", "bad" if item.error else "" if item.answer else "dim"),
            ],
        ]

    def headings(self) -> list[Line]:
        arrow = "↑" if self._reversed else "↓"
        headings = []
        for title in (column.title for column in self.COLUMNS):
            click = f"sort_by({title!r})" if title in _ORDERS else ""
            text, ink = (title + arrow, "accent") if title == self._order else (title, "dim")
            headings.append([Span(text, ink, click)])
        return headings

    def title(self, width: int) -> Line:
        search = self._past.search
        return self.heading(f"History: {search}" if search else "Fleet", "fleet")

    def preface(self, width: int) -> list[Line]:
        summary, fleet = self.link.summary, self.link.fleet
        groups = ("waiting", "stuck", "working", "queued", "ended")
        counts = join(
            [Span(f"{count:,} "), Span(name, "warn" if name in groups[:2] else "dim")]
            for name in groups
            if (count := len(getattr(summary, name)))
        )
        nodes = [Span(plural(len(summary.nodes), "node"), "dim")] if summary.nodes else []
        counts = join([counts, nodes, look.grade_counts(summary.grades)])
        if fleet is None or (backend := fleet.status.backend) is None:
            return [counts, []]
        samples = [vitals.sample for vitals in fleet.vitals.values() if vitals.sample]
        cores, memory = sum(s.cpu for s in samples) / 100, sum(s.memory for s in samples)
        busy, slots = fleet.status.busy, fleet.status.slots
        of_cores = f"/{plural(backend.cpus, 'core')}" if backend.cpus else " cores"
        of_memory = f"/{format_size(backend.memory)}" if backend.memory else ""
        meters = (
            ("cpu", cores, backend.cpus, f"{cores:.1f}{of_cores}"),
            ("mem", memory, backend.memory, f"{format_size(memory)}{of_memory}"),
            ("slots", busy, slots, f"{busy}/{slots}"),
        )
        totals: Line = []
        for name, used, limit, text in meters:
            bar = [*gauge(used, limit, 8 if width < 110 else 14), Span(" ")] if limit else []
            totals = join([totals, [Span(f"{name} ", "dim"), *bar, Span(text)]], "   ")
        if measure(totals) + measure(counts) + 6 < width:
            return [join([totals, counts], "      "), []]
        return [totals, counts, []]

    def empty(self, width: int, height: int) -> list[Line]:
        if not self._past.search:
            return super().empty(width, height)
        back = self.keymap.hint("clear", "goes back")
        return self.notice(width, height, "No task in the history matches.", back)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "older":
            return not self._past.exhausted
        if action == "clear" and self._past.search:
            return True
        return super().check_action(action, parameters)

    def action_open(self) -> None:
        if self.current:
            self.post_message(GoTo("detail", [self.current.id]))

    def action_sort_by(self, title: str) -> None:
        self._reversed = title == self._order and not self._reversed
        self._order = title

    def action_sort(self) -> None:
        shown = [c.title for c in self.columns() if c.width and c.needs < self.size.width - 4]
        orders = [order for order in _ORDERS if order in shown or order == self._order]
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]

    def action_reverse(self) -> None:
        self._reversed = not self._reversed

    def action_clear(self) -> None:
        if not (self.marks or self.filter):
            self._past = PastTasks(self.link)
        super().action_clear()

    def action_split(self) -> None:
        tasks = self.chosen if self.marks else self.rows[self.index :]
        if tasks:
            self.post_message(GoTo("split", [task.id for task in tasks[:MOST_SIDE_BY_SIDE]]))

    def action_history(self) -> None:
        hint = "in names, prompts, answers, replies and output"
        self.post_message(AskText("search the history", self._search_history, hint))

    def action_older(self) -> None:
        self.state.spawn(self._load_older)

    async def _search_history(self, text: str | None) -> None:
        if text and text.strip():
            self._past = PastTasks(self.link, text.strip())
            await self._load_older()

    async def _load_older(self) -> None:
        if not await self._past.load_more():
            self.state.tell("There are no older tasks.")

    def _sample(self, task: Task) -> Sample:
        vitals = self.link.vitals.get(task.id)
        return (vitals and vitals.sample) or _NO_SAMPLE
