"""The Processes tab: the sandbox's processes as a tree."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from sandtower.core.readings import Process
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, format_size
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, tint
from sandtower.ui.widgets.table import Table
from sandtower.ui.widgets.tabs import Tab

Branch = tuple[str, Process]

_STATES = {"R": "running", "S": "sleeping", "D": "in I/O", "T": "stopped", "Z": "zombie"}
_SIGNALS = {
    "TERM": "ask it to end",
    "INT": "as Ctrl+C does",
    "KILL": "end it now",
    "STOP": "freeze it",
    "CONT": "let it go on",
    "HUP": "hang up",
    "USR1": "",
    "USR2": "",
}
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


class ProcessesTab(Tab, Table[Branch]):
    NAME = "Processes"
    SCOPES: ClassVar[tuple[str, ...]] = ("Processes", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("signal", "filter", "next_tab")
    COLUMNS = (
        Column("PID", 5, right=True),
        Column("STATE", 8),
        Column("TIME", 5, right=True),
        Column("MEM", 5, right=True),
        Column("ROLE", 10, needs=76),
        Column("WAITS IN", 16, needs=100),
        Column("COMMAND", 10, grow=1),
    )

    def __init__(self) -> None:
        super().__init__()
        self._branches: list[Branch] = []

    def body(self, width: int, height: int) -> list[Line]:
        task = self.subject
        live = task.id if task and task.container and not task.ended else None
        if self.source.want(live, lambda: self._fetch(live), every=2 if live else None):
            self._branches = []
        return super().body(width, height)

    async def _fetch(self, task: str | None) -> None:
        if task:
            self._branches = tree(await self.session.call(cmd.ListProcesses(task=task)))

    def key(self, item: Branch) -> str:
        return str(item[1].pid)

    def items(self) -> list[Branch]:
        return [] if self.source.problem else self._branches

    def cells(self, item: Branch) -> Sequence[Line]:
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
        shell = self.ui.keymap.hint("shell", "opens a shell on its files") if self.subject else []
        return self.notice(width, height, "No sandbox is running.", shell)

    def offers(self, action: str) -> bool:
        return bool(self.rows) if action == "signal" else super().offers(action)

    async def do_signal(self) -> None:
        from sandtower.ui.dialogs.picker import Choice, Picker

        if not (self.current and (task := self.subject)):
            return
        process = self.current[1]
        choices = [Choice(name, name, effect) for name, effect in _SIGNALS.items()]
        title = f"Signal {process.pid}: {one_line(process.command, 40)}"
        if name := await self.ui.ask(Picker(title, choices)):
            await self.session.call(cmd.Signal(task=task.id, pid=process.pid, signal=name))
            self.ui.tell(f"Sent {name} to process {process.pid}.")
            self.source.expire()
