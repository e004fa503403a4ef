"""The CPU that exporting and summing up 10,000 tasks take, in the command and the supervisor."""

import asyncio
import os
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence

from benchmarks.rig import Row, cpu_seconds, ratio_row, rig
from sandtower.client.connection import Connection
from sandtower.client.history import pages
from sandtower.core import events as ev
from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from sandtower.supervisor.broadcast import Broadcaster
from sandtower.supervisor.journal.journal import Journal
from sandtower.supervisor.ledger import Ledger

TASKS = 10_000


async def export() -> list[Row]:
    """The tasks are copies of a real one, with its receipt, its decision and its file."""
    async with rig() as tower:
        (task,) = await tower.run([tower.spec("print(open('sum.txt', 'w').write('42'))")])
        events = [event async for page in pages(tower.connection, task.id) for event in page]
        await tower.connection.call(cmd.Shutdown())
        await tower.connection.closed()
        with Journal.open(tower.home.journal) as journal:
            ledger = Ledger(journal, Broadcaster())
            ledger.emit(*(copy for number in range(TASKS) for copy in _copies(events, number)))
        async with await Connection.open(tower.home) as connection:
            pid = connection.supervisor.pid
            listing = await asyncio.to_thread(_cpu, tower.home, pid, ("ps", "--all", "--json"))
            rows = []
            for form, most in (("csv", 2), ("json", None), ("md", None), ("html", None)):
                arguments = ("export", "--batch", "copies", "--format", form)
                used = await asyncio.to_thread(_cpu, tower.home, pid, arguments)
                work = f"CPU to export {TASKS:,} tasks as {form}"
                rows.append(ratio_row(work, used, listing, "`ps --all --json`", most))
            for arguments in (("batches",), ("batches", "copies")):
                used = await asyncio.to_thread(_cpu, tower.home, pid, arguments)
                work = f"CPU for `{' '.join(arguments)}`, with {TASKS:,} tasks"
                rows.append(ratio_row(work, used, listing, "`ps --all --json`", 1))
            return rows


def _copies(events: Sequence[ev.Event], number: int) -> Iterator[ev.Event]:
    task, request = f"copy{number}", str(1000 + number)
    for event in events:
        changes: dict[str, object] = {"task": task}
        match event:
            case ev.Submitted():
                changes |= {"batch": "copies", "name": task}
            case ev.Requested():
                changes["request"] = event.request.model_copy(update={"id": request, "task": task})
            case ev.Decided() | ev.BlockStarted() | ev.BlockFinished():
                changes["request"] = request
        yield event.model_copy(update=changes)


def _cpu(home: Home, supervisor: int, arguments: Sequence[str]) -> float:
    """The seconds that the command takes, with those that the supervisor takes for it."""

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return children.ru_utime + children.ru_stime + cpu_seconds(supervisor)

    before = used()
    subprocess.run(
        [sys.executable, "-m", "sandtower", *arguments],
        env={**os.environ, "SANDTOWER_HOME": str(home.data)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return used() - before
