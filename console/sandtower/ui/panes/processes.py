"""The Processes tab: the sandbox's processes as a tree."""

from collections import defaultdict

from sandtower.core.readings import Process
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, tint
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.operations import signal
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.tabs import DetailTab
from sandtower.ui.state.loader import ReplyLoader
from sandtower.ui.widgets.table import ItemTable

Branch = tuple[str, Process]

_STATES = {"R": "running", "S": "sleeping", "D": "in I/O", "T": "stopped", "Z": "zombie"}
_DEEPEST = 12


def tree(processes: list[Process]) -> list[Branch]:
    """Each process after its parent, with the lines that lead to it."""
    pids = {process.pid for process in processes}
    children: dict[int | None, list[Process]] = defaultdict(list)
    for process in sorted(processes, key=lambda process: -process.pid):
        children[process.parent if process.parent in pids else None].append(process)
    branches: list[Branch] = []
    stack = [("", "", process) for process in children[None]]
    while stack:
        lead, trunk, process = stack.pop()
        branches.append((lead, process))
        trunk = trunk[-2 * _DEEPEST :]
        for n, child in enumerate(children.pop(process.pid, [])):
            stack.append((trunk + ("├ " if n else "└ "), trunk + ("│ " if n else "  "), child))
    return branches


class ProcessesTab(DetailTab, ItemTable[Branch]):
    """The processes in the selected task's sandbox."""

    NAME = "Processes"
    BINDINGS = bindings("Processes", "Lists", "Moving")
    HINTS = ("signal", "filter", "next_tab")
    COLUMNS = (
        Column("PID", 5, right=True),
        Column("STATE", 8),
        Column("TIME", 5, right=True),
        Column("MEM", 5, right=True),
        Column("ROLE", 10, needs=76),
        Column("WAITS IN", 16, needs=100),
        Column("COMMAND", 10, grow=1),
    )

    loader: ReplyLoader[list[Process]]

    def key(self, item: Branch) -> str:
        return str(item[1].pid)

    def items(self) -> list[Branch]:
        return tree(self.loader.value or [])

    def cells(self, item: Branch) -> list[Line]:
        lead, process = item
        cells = [
            [Span(str(process.pid))],
            [Span(_STATES.get(process.state, process.state))],
            [Span(format_duration(process.cpu_seconds))],
            [Span(format_size(process.memory))],
            [Span(process.role, "accent" if process.role == "block" else "dim")],
            [Span(process.waiting_in, "dim")],
            [Span(lead, "faint"), Span(one_line(process.command))],
        ]
        return [tint(cell, "dim") for cell in cells] if process.role == "sandtower" else cells

    def empty(self, width: int, height: int) -> list[Line]:
        shell = self.keymap.hint("shell", "opens a shell on its files") if self.subject else []
        return self.notice(width, height, "No sandbox is running.", shell)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.rows) if action == "signal" else super().check_action(action, parameters)

    def action_signal(self) -> None:
        if self.current and self.subject:
            self.post_message(RunFlow(signal, self.subject, self.current[1]))
