"""The reaper view: containers and volumes, who owns them, and cleaning up."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar, Literal

from textual.app import ComposeResult

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Leftover
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.confirm import Confirm
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, join, shorten
from sandtower.ui.draw.rows import Listing
from sandtower.ui.draw.tasks import age
from sandtower.ui.pages.page import Page
from sandtower.ui.widgets.table import Table

_LOOKS = {
    "orphan": ("!", "warn"),
    "foreign": ("◇", ""),
    "unknown": ("?", ""),
    "owned": ("✓", "dim"),
}


class Leftovers(Table[Leftover]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Reaper", "Marks", "Lists", "Moving")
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

    def __init__(self) -> None:
        super().__init__()
        self._found: list[Leftover] = []
        self._usage: dict[str, Leftover] = {}
        self._measuring: asyncio.Task[None] | None = None

    def body(self, width: int, height: int) -> list[Line]:
        self.source.want(None, self._fetch, every=5)
        return super().body(width, height)

    async def _fetch(self) -> None:
        self._found = await self.session.call(cmd.ListLeftovers())
        if self._found and (self._measuring is None or self._measuring.done()):
            self._measuring = self.ui.spawn(self._measure())

    async def _measure(self) -> None:
        """Apart from the listing, and less often, since the engine takes seconds over it."""
        measured = await self.session.call(cmd.ListLeftovers(usage=True))
        self._usage = {one.id: one for one in measured}
        self.ui.repaint()
        await asyncio.sleep(10 + len(measured) / 2)

    def key(self, item: Leftover) -> str:
        return item.id

    def items(self) -> list[Leftover]:
        return [] if self.source.problem else self._found

    def cells(self, item: Leftover) -> Sequence[Line]:
        sign, ink = _LOOKS[item.status]
        used = self._usage.get(item.id, item)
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
            if (count := sum(one.status == status for one in self._found))
        )
        why = [Span(f"{item.status}: ", "bold"), Span(one_line(item.reason))]
        whose = join(
            [Span(f"{label} ", "dim"), Span(one_line(text))]
            for label, text in (("owner", item.owner), ("task", item.task), ("image", item.image))
            if text
        )
        return [counts, shorten(why, width), whose, []]

    def empty(self, width: int, height: int) -> list[Line]:
        again = self.ui.keymap.hint("rescan", "looks again")
        return self.notice(width, height, "No containers or volumes are left over.", again)

    def do_rescan(self) -> None:
        self.source.expire()

    async def do_open(self) -> None:
        if item := self.current:
            text = await self.session.call(cmd.InspectLeftover(id=item.id))
            await self.ui.ask(Sheet[None](item.container, [Listing(text, language="json")]))

    async def do_rescue(self) -> None:
        await self._reap("rescue", self.chosen)

    async def do_stop(self) -> None:
        await self._confirm("kill", self.chosen)

    async def do_remove(self) -> None:
        await self._confirm("remove", self.chosen)

    async def do_clean(self) -> None:
        if not (orphans := [one for one in self.rows if one.status == "orphan"]):
            raise SandtowerError("There are no orphans.")
        await self._confirm("remove", orphans)

    async def _confirm(self, action: Literal["kill", "remove"], chosen: list[Leftover]) -> None:
        going = [one for one in chosen if one.status in ("orphan", "foreign")]
        if not going:
            raise SandtowerError(_refusal(chosen[0]) if chosen else "Nothing is selected.")
        parts = ["\n".join(f"  {one.status:<8} {one.kind:<9} {one.container}" for one in going), ""]
        statuses = {one.status for one in going}
        if "orphan" in statuses:
            parts.append("An orphan's files are rescued first.")
        if "foreign" in statuses:
            parts.append("A foreign container may belong to a script that is still running.")
        if spared := len(chosen) - len(going):
            parts.append(f"{spared} more, owned or unknown, will be left alone.")
        question = f"{action.capitalize()} {'this' if len(going) == 1 else f'these {len(going)}'}?"
        if await self.ui.ask(Confirm(question, parts, action)):
            await self._reap(action, going)

    async def _reap(
        self, action: Literal["kill", "remove", "rescue"], chosen: list[Leftover]
    ) -> None:
        if not chosen:
            return
        self.ui.tell("Working…")
        results = await self.session.call(
            cmd.Reap(ids=tuple(one.id for one in chosen), action=action)
        )
        errors = [one.error for one in results if one.error]
        done = {"kill": "Killed", "remove": "Removed", "rescue": "Rescued"}[action]
        told = [f"{done} {len(results) - len(errors)} of {len(chosen)}."]
        told += [f"Files are in {one.rescued_to}." for one in results if one.rescued_to][:2]
        self.ui.tell(" ".join(told + errors[:2]), "bad" if errors else "bold")
        self.marks.clear()
        self.source.expire()


def _refusal(item: Leftover) -> str:
    if item.status == "owned":
        return f"{item.container} has a live owner. Kill its task instead."
    return (
        f"{item.container} is left alone: {item.reason}. If you are sure, use Docker to remove it."
    )


class ReaperPage(Page):
    FOOTER = ("back", "open", "rescue", "stop", "remove", "clean", "commands")

    def panes(self) -> ComposeResult:
        yield Leftovers()
