"""The reaper's table."""

from collections.abc import Sequence
from typing import ClassVar

from sandtower.core.readings import Leftover
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, join, shorten
from sandtower.ui.draw.tasks import age
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.reaping import inspect_leftover, reap
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.records import LeftoverLoader
from sandtower.ui.widgets.table import ItemTable

_LOOKS = {
    "orphan": ("!", "warn"),
    "foreign": ("◇", ""),
    "unknown": ("?", ""),
    "owned": ("✓", "dim"),
}


class LeftoverTable(ItemTable[Leftover]):
    """Containers and volumes, and who owns them. `usage` lists them again, with figures."""

    BINDINGS = bindings("Reaper", "Marks", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("mark", "mark_all", "filter", "rescan")
    COLUMNS = (
        Column("STATUS", 9),
        Column("NAME", 22, grow=2),
        Column("STATE", 8),
        Column("CPU", 4, right=True),
        Column("MEM", 5, right=True),
        Column("AGE", 4, right=True),
        Column(" OWNER", 14, grow=1, needs=140),
        Column(" REASON", 20, grow=3, needs=100),
    )

    def __init__(self, state: ConsoleState, listing: LeftoverLoader, usage: LeftoverLoader) -> None:
        super().__init__(state)
        self.loader: LeftoverLoader = listing
        self._usage = usage

    def key(self, item: Leftover) -> str:
        return item.id

    def items(self) -> list[Leftover]:
        return self.loader.value or []

    def cells(self, item: Leftover) -> Sequence[Line]:
        sign, ink = _LOOKS[item.status]
        used = next((one for one in self._usage.value or () if one.id == item.id), item)
        none = Span("-", "faint")
        return (
            [Span(f"{sign} {item.status}", ink)],
            [Span(one_line(item.container))],
            [Span("volume" if item.kind == "volume" else item.state, "dim")],
            [none if used.cpu is None else Span(f"{used.cpu:.0f}%")],
            [none if used.memory is None else Span(format_size(used.memory))],
            age(item.created),
            [Span(f" {one_line(item.owner)}", "dim")],
            [Span(f" {one_line(item.reason)}", "dim")],
        )

    def title(self, width: int) -> Line:
        return self.heading("Reaper", "reaper")

    def preface(self, width: int) -> list[Line]:
        if (item := self.current) is None:
            return []
        counts = join(
            [Span(f"{count} "), Span(status, ink or "dim")]
            for status, (_, ink) in _LOOKS.items()
            if (count := sum(one.status == status for one in self.items()))
        )
        why = [Span(f"{item.status}: ", "bold"), Span(one_line(item.reason))]
        whose = join(
            [Span(f"{label} ", "dim"), Span(one_line(text))]
            for label, text in (("owner", item.owner), ("task", item.task), ("image", item.image))
            if text
        )
        return [counts, shorten(why, width), whose, []]

    def empty(self, width: int, height: int) -> list[Line]:
        again = self.keymap.hint("rescan", "looks again")
        return self.notice(width, height, "No containers or volumes are left over.", again)

    def action_rescan(self) -> None:
        self.loader.reload()

    def action_open(self) -> None:
        if self.current:
            self.post_message(RunFlow(inspect_leftover, self.current))

    def action_rescue(self) -> None:
        self.post_message(RunFlow(reap, "rescue", self.chosen, self._reaped))

    def action_stop(self) -> None:
        self.post_message(RunFlow(reap, "kill", self.chosen, self._reaped))

    def action_remove(self) -> None:
        self.post_message(RunFlow(reap, "remove", self.chosen, self._reaped))

    def action_clean(self) -> None:
        if orphans := [one for one in self.rows if one.status == "orphan"]:
            self.post_message(RunFlow(reap, "remove", orphans, self._reaped))
        else:
            self.state.tell("There are no orphans.", "bad")

    def _reaped(self) -> None:
        self.marks.clear()
        self.loader.reload()
