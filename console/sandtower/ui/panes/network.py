"""The Network tab: the hosts that a task talks to, and those it was refused."""

from sandtower.core.events import HostBlocked
from sandtower.core.hosts import join_host, matches
from sandtower.core.readings import HostTraffic
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.hardening import held
from sandtower.ui.draw.line import Line, Span, wrap
from sandtower.ui.draw.rows import Row
from sandtower.ui.draw.tasks import clock_time
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.operations import allow_host
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.tabs import DetailTab
from sandtower.ui.widgets.table import ItemTable

HostRow = HostTraffic | HostBlocked

_MODES = {
    "none": "nothing can be reached",
    "allowlist": "only the listed hosts",
    "ask": "the listed hosts, and others once approved",
}


class NetworkTab(DetailTab, ItemTable[HostRow]):
    """The selected task's blocked hosts, newest first, and then its traffic."""

    NAME = "Network"
    BINDINGS = bindings("Network", "Lists", "Moving")
    HINTS = ("allow_host", "cut_off", "next_tab")
    COLUMNS = (
        Column("HOST", 12, grow=1),
        Column("STATE", 9),
        Column("IN", 5, right=True),
        Column("OUT", 5, right=True),
        Column("IN/S", 5, right=True),
        Column("OUT/S", 5, right=True),
    )

    def key(self, item: HostRow) -> str:
        return f"{type(item).__name__} {item.host} {item.port}"

    def version(self) -> object:
        return self.items()

    def items(self) -> list[HostRow]:
        if (task := self.subject) is None:
            return []
        vitals = self.link.vitals.get(task.id)
        return [*reversed(task.blocked), *(vitals.traffic if vitals else ())]

    def cells(self, item: HostRow) -> list[Line]:
        host = [Span(one_line(join_host(item.host, item.port)))]
        if isinstance(item, HostBlocked):
            state = Span("✓ allowed", "dim") if self._allowed(item) else Span("⊘ blocked", "bad")
            return [host, [state], [], [], [], []]
        state = Span(f"▸ {item.connections} open", "accent") if item.connections else Span("· idle")
        figures = (item.received, item.sent, item.receive_rate, item.send_rate)
        return [host, [state], *([Span(format_size(n), "" if n else "dim")] for n in figures)]

    def preface(self, width: int) -> list[Line]:
        if (task := self.subject) is None:
            return []
        network = task.spec.network
        # Each mode holds only if the sandbox has no way out of its own.
        effect = _MODES[network.mode] if held(task, "network") else "not verified"
        lines = [[Span(network.mode, "bold"), Span(f"  {effect}", "dim")]]
        if network.allow and network.mode != "none":
            lines += wrap([Span("listed  ", "dim"), Span(", ".join(network.allow))], width)[:3]
        return [*lines, []]

    def beneath(self, item: HostRow, width: int) -> list[Line]:
        if not isinstance(item, HostBlocked):
            return []
        when = [Span(f"  └ {clock_time(item.at)}  ", "dim")]
        return Row([Span(one_line(item.reason, 400))], when).lines(width)[:3]

    def empty(self, width: int, height: int) -> list[Line]:
        task = self.subject
        if task and task.ended and task.spec.network.mode != "none":
            text = "None blocked. Traffic is not kept after the end."
            return self.notice(width, height, text, self.keymap.hint("audit", "lists its hosts"))
        change = self.keymap.hint("limits", "changes the network") if task else []
        return self.notice(width, height, "No connections, and none blocked.", change)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "allow_host":
            return isinstance(item := self.current, HostBlocked) and not self._allowed(item)
        return super().check_action(action, parameters)

    def shows_hint(self, action: str) -> bool:
        if action == "cut_off":
            task = self.subject
            return bool(task and not task.ended and task.spec.network.mode != "none")
        return super().shows_hint(action)

    def action_allow_host(self) -> None:
        if (item := self.current) and self.subject:
            self.post_message(RunFlow(allow_host, self.subject, join_host(item.host, item.port)))

    def _allowed(self, item: HostBlocked) -> bool:
        network = self.subject.spec.network if self.subject else None
        listed = network.allow if network and network.mode != "none" else ()
        return matches(listed, item.host, item.port)
