"""How soon the console paints: at its start, and with a long history."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from statistics import median

from benchmarks.rig import Row, ratio_row, rig, scratch_home
from benchmarks.terminal import console, python_on_terminal
from sandtower.client.connection import Connection
from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.readings import Peaks
from sandtower.core.spec import TaskSpec
from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from sandtower.supervisor.broadcast import Broadcaster
from sandtower.supervisor.journal.journal import Journal
from sandtower.supervisor.ledger import Ledger
from sandtower.workspace.store import Store

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""
RUNS = 9


async def paint() -> list[Row]:
    empty, first, filled = [], [], []
    async with rig() as tower:
        for _ in range(RUNS):
            with python_on_terminal("-c", EMPTY_APP, home=tower.home) as terminal:
                empty.append(await terminal.shows("painted"))
            with console(tower.home) as terminal:
                first.append(await terminal.shows("Loading"))
                filled.append(await terminal.shows("1 ended"))
    return [
        ratio_row("first paint", median(first), median(empty), "an empty app", 1.5),
        ratio_row("  with the tasks listed", median(filled), median(empty), "an empty app", None),
    ]


async def history() -> list[Row]:
    little = await _open_history(tasks=100, lines=1_000)
    much = await _open_history(tasks=10_000, lines=100_000)
    works = ("a 100,000-line transcript", "attaching with 10,000 past tasks", "  the whole start")
    return [
        ratio_row(work, ours, baseline, "a hundredth", 2)
        for work, ours, baseline in zip(works, much, little, strict=True)
    ]


async def _open_history(tasks: int, lines: int) -> list[float]:
    opening, attaching, starting = [], [], []
    async with _past(tasks, lines) as (home, connection):
        for _ in range(RUNS):
            began = time.perf_counter()
            await connection.call(cmd.Attach())
            attaching.append(time.perf_counter() - began)
            with console(home) as terminal:
                starting.append(await terminal.shows("the end of newest"))
                await asyncio.sleep(0.5)
                terminal.press("j")
                opening.append(await terminal.shows("the end of long"))
    return [median(opening), median(attaching), median(starting)]


@contextlib.asynccontextmanager
async def _past(tasks: int, lines: int) -> AsyncIterator[tuple[Home, Connection]]:
    """A home of finished tasks. The second newest has a transcript of so many lines."""
    with scratch_home() as home:
        empty = Store(home.store).store_inputs((), 1, 1).snapshot
        with Journal.open(home.journal) as journal:
            ledger = Ledger(journal, Broadcaster())
            ledger.emit(*(e for n in range(tasks - 2) for e in _story(f"old{n}", 10, empty)))
            ledger.emit(*_story("long", lines, empty))
            ledger.emit(*_story("newest", 10, empty))
        async with await Connection.open(home) as connection:
            try:
                yield home, connection
            finally:
                await connection.call(cmd.Shutdown())
                await connection.closed()


def _story(name: str, lines: int, snapshot: str) -> Iterator[ev.Event]:
    """Turns of five lines of code and five of output, none of which is folded away."""
    code = "".join(f"print('line', {n})\n" for n in range(5))
    output = "".join(f"line {n}\n" for n in range(5))
    block = Block(language="python", code=code, outcome="ok", exit_code=0, output=output)
    usage = {"seconds": 1, "tokens_in": 100, "tokens_out": 50, "cost": None}
    spec = TaskSpec(prompt="Count.")
    yield ev.Submitted(task=name, batch="past", name=name, spec=spec, inputs=snapshot)
    for turn in range(1, lines // 10 + 1):
        yield ev.Replied(task=name, agent="coder", text=f"```python\n{code}```", turn=turn, **usage)
        yield ev.BlockFinished(task=name, request="0", block=block, lines=5)
    answer = f"This is the end of {name}."
    yield ev.Replied(task=name, agent="coder", text=answer, **usage)
    yield ev.Ended(task=name, state="done", answer=answer, worked=1, peaks=Peaks())
