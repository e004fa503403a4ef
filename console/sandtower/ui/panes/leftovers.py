"""The reaper's table."""

from functools import partialmethod

from sandtower.core.readings import Leftover, ReapAction
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, join, shorten
from sandtower.ui.draw.tasks import NO_FIGURE, age
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.reaping import inspect_leftover, reap
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.loader import ReplyLoader
from sandtower.ui.widgets.table import ItemTable

LeftoverLoader = ReplyLoader[list[Leftover]]

_LOOKS = {
    "orphan": ("!", "warn"),
    "foreign": ("◇", ""),
    "unknown": ("?", ""),
    "owned": ("✓", "dim"),
}


class LeftoverTable(ItemTable[Leftover]):
    """Containers and volumes, and who owns them. `usage` lists them again, with figures."""

    BINDINGS = bindings("Reaper", "Marks", "Lists", "Moving")
    HINTS = ("mark", "mark_all", "filter", "rescan")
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

    loader: LeftoverLoader

    def __init__(self, state: ConsoleState, listing: LeftoverLoader, usage: LeftoverLoader) -> None:
        super().__init__(state, listing)
        self._usage = usage

    def key(self, item: Leftover) -> str:
        return item.id

    def cells(self, item: Leftover) -> list[Line]:
        sign, ink = _LOOKS[item.status]
        used = next((one for one in self._usage.value or () if one.id == item.id), item)
        return [
            [Span(f"{sign} {item.status}", ink)],
            [Span(one_line(item.container))],
            [Span("volume" if item.kind == "volume" else item.state, "dim")],
            [NO_FIGURE if used.cpu is None else Span(f"{used.cpu:.0f}%")],
            [NO_FIGURE if used.memory is None else Span(format_size(used.memory))],
            age(item.created),
            [Span(f" {one_line(item.owner)}", "dim")],
            [Span(f" {one_line(item.reason)}", "dim")],
        ]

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

    def _reap(self, action: ReapAction) -> None:
        self.post_message(RunFlow(reap, action, self.chosen, self._reaped))

    action_rescue = partialmethod(_reap, "rescue")
    action_stop = partialmethod(_reap, "kill")
    action_remove = partialmethod(_reap, "remove")

    def action_clean(self) -> None:
        if orphans := [one for one in self.rows if one.status == "orphan"]:
            self.post_message(RunFlow(reap, "remove", orphans, self._reaped))
        else:
            self.state.tell("There are no orphans.", "bad")

    def _reaped(self) -> None:
        self.marks.clear()
        self.loader.reload()
