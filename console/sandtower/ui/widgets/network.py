"""The Network tab: the hosts that a task talks to, and those it was refused."""

from collections.abc import Sequence
from typing import ClassVar

from sandtower.core.events import HostBlocked
from sandtower.core.hosts import join_host, matches
from sandtower.core.readings import HostTraffic
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, wrap
from sandtower.ui.draw.rows import Row
from sandtower.ui.draw.tasks import clock_time
from sandtower.ui.widgets.table import Table
from sandtower.ui.widgets.tabs import Tab

Host = HostTraffic | HostBlocked

_MODES = {
    "none": "nothing can be reached",
    "allowlist": "only the listed hosts",
    "ask": "the listed hosts, and others once approved",
}


class NetworkTab(Tab, Table[Host]):
    NAME = "Network"
    SCOPES: ClassVar[tuple[str, ...]] = ("Network", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("allow_host", "cut_off", "next_tab")
    COLUMNS = (
        Column("HOST", 12, grow=1),
        Column("STATE", 9),
        Column("IN", 5, right=True),
        Column("OUT", 5, right=True),
        Column("IN/S", 5, right=True),
        Column("OUT/S", 5, right=True),
    )

    def key(self, item: Host) -> str:
        return f"{type(item).__name__} {item.host} {item.port}"

    def version(self) -> object:
        return self.items()

    def items(self) -> list[Host]:
        if (task := self.subject) is None:
            return []
        vitals = self.session.vitals.get(task.id)
        return [*reversed(task.blocked), *(vitals.traffic if vitals else ())]

    def cells(self, item: Host) -> Sequence[Line]:
        host = [Span(one_line(join_host(item.host, item.port)))]
        if isinstance(item, HostBlocked):
            state = Span("✓ allowed", "dim") if self._allowed(item) else Span("⊘ blocked", "bad")
            return host, [state], [], [], [], []
        state = Span(f"▸ {item.connections} open", "accent") if item.connections else Span("· idle")
        figures = (item.received, item.sent, item.receive_rate, item.send_rate)
        return host, [state], *([Span(format_size(n), "" if n else "dim")] for n in figures)

    def preface(self, width: int) -> list[Line]:
        if (task := self.subject) is None:
            return []
        network = task.spec.network
        lines = [[Span(network.mode, "bold"), Span(f"  {_MODES[network.mode]}", "dim")]]
        if network.allow and network.mode != "none":
            lines += wrap([Span("listed  ", "dim"), Span(", ".join(network.allow))], width)[:3]
        return [*lines, []]

    def beneath(self, item: Host, width: int) -> list[Line]:
        if not isinstance(item, HostBlocked):
            return []
        when = [Span(f"  └ {clock_time(item.at)}  ", "dim")]
        return Row([Span(one_line(item.reason, 400))], when).lines(width)[:3]

    def empty(self, width: int, height: int) -> list[Line]:
        change = self.ui.keymap.hint("limits", "changes the network") if self.subject else []
        return self.notice(width, height, "No connections, and none blocked.", change)

    def offers(self, action: str) -> bool:
        if action == "allow_host":
            return isinstance(item := self.current, HostBlocked) and not self._allowed(item)
        if action == "cut_off":
            return bool(self.subject and self.subject.spec.network.mode != "none")
        return super().offers(action)

    async def do_allow_host(self) -> None:
        from sandtower.ui.dialogs.confirm import Confirm

        if not ((item := self.current) and (task := self.subject)):
            return
        host = join_host(item.host, item.port)
        consequence = f"Code in {task.name} can then send anything that it holds to {host}."
        if await self.ui.ask(Confirm(f"Allow {host}?", [consequence], "allow")):
            await self.session.call(cmd.Adjust(task=task.id, adjust=Adjustment(allow_host=host)))
            self.ui.tell(f"{task.name} may now reach {host}.")

    def _allowed(self, item: HostBlocked) -> bool:
        network = self.subject.spec.network if self.subject else None
        listed = network.allow if network and network.mode != "none" else ()
        return matches(listed, item.host, item.port)
