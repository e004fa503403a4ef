"""A simulation: 2,000 live tasks on the in-memory back end, a quarter of them streaming.

The supervisor, its teams, its HTTP client and the console are real. FLEET_TASKS sets another size.
"""

import asyncio
import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch

from benchmarks.crowd import walk
from benchmarks.fleet_model import PIECES_A_SECOND
from benchmarks.rig import Footprint, Row, cpu_seconds, ratio_row, scratch_home, seconds
from benchmarks.terminal import console
from sandtower.client.connection import Connection
from sandtower.client.view import Fleet
from sandtower.core.spec import ApprovalMode, ApprovalSpec, Budget, ModelSpec, TaskSpec
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from tests.support.tower import Tower

TASKS = int(os.environ.get("FLEET_TASKS", "2000"))
STREAMING = RUNNING = TASKS // 4
WAITING = TASKS - STREAMING - RUNNING

_ROOT = Path(__file__).parent.parent
_BLOCK = "```sh\nsleep 3000\n```"
_LONGEST_WAIT = 300
_STATES = {"waiting": WAITING, "running": RUNNING, "thinking": STREAMING}


async def fleet() -> list[Row]:
    async with _model() as (url, model), _supervisor() as (tower, pid):
        began = time.monotonic()
        streaming = await asyncio.wait_for(_start(tower, url), _LONGEST_WAIT)
        started = time.monotonic() - began
        with console(tower.home) as terminal:
            await terminal.shows(f" 1 of {TASKS:,} ")
            terminal.press("G")  # the streaming tasks are the last
            await terminal.shows(f" {TASKS:,} of {TASKS:,} ")
            await asyncio.sleep(2)
            before = _clocks(pid, terminal.pid)
            model.stdin.write(b"go\n")
            await asyncio.sleep(2)
            loaded = await walk(terminal, TASKS, -1)
            model.stdin.write(b"stop\n")
            last = int(await model.stdout.readline())
            stopped = time.monotonic()
            await asyncio.wait_for(_taken_in(tower, streaming, last), _LONGEST_WAIT)
            after = _clocks(pid, terminal.pid)
            footprint = Footprint.of(pid)
        span, ours, screen = (now - then for now, then in zip(after, before, strict=True))
        pieces, behind = last * STREAMING, after[0] - stopped
        states = _states(await tower.call(cmd.ListTasks()))
        await tower.call(cmd.Kill(select=cmd.Selection(states=tuple(_STATES))))
        with console(tower.home) as terminal:
            await terminal.shows(r" 1 of \d")
            await asyncio.sleep(2)
            idle = await walk(terminal)
        errors = tower.home.log.read_text().count("Traceback")
    offered = STREAMING * PIECES_A_SECOND
    found = ", ".join(f"{count:,} {state}" for state, count in states.items())
    return [
        Row(
            f"simulation: {TASKS:,} live tasks on the in-memory back end",
            f"{found}; {errors} errors logged",
            "all live, with sandboxes",
            states == _STATES and not errors,
        ),
        Row("  starting them", seconds(started)),
        Row(
            "  pieces taken in",
            f"{pieces / span:,.0f} a second, of {offered:,}; the last {seconds(behind)} late",
            "2 s late",
            behind <= 2,
        ),
        Row("  the supervisor's CPU", f"{ours / span:.0%} of a core", "one core", ours < span),
        Row("  for each piece, with all else", f"{1e6 * ours / pieces:.0f} µs"),
        Row("  its memory", str(footprint), "2 GB", footprint.megabytes <= 2000),
        Row("  the console's CPU", f"{screen / span:.0%} of a core"),
        ratio_row("  key to paint, p50", median(loaded), median(idle), "idle", None),
        ratio_row("  key to paint, p95", _p95(loaded), _p95(idle), "idle", 2),
    ]


async def _start(tower: Tower, url: str) -> list[str]:
    """Returns the ids of the streaming tasks, once every task is at its work."""

    def spec(model: str, prompt: str, mode: ApprovalMode) -> TaskSpec:
        return TaskSpec(
            prompt=prompt,
            model=ModelSpec(name=model, base_url=url),
            approval=ApprovalSpec(mode=mode),
            budget=Budget(block_timeout=3600),
        )

    await tower.call(cmd.SetSlots(slots=TASKS))
    async with await Connection.open(tower.home) as connection:
        view, pushes = Fleet(await connection.call(cmd.Attach())), connection.pushes()

        async def start(specs: list[TaskSpec], state: str) -> list[str]:
            ids = await tower.submit(*specs)
            left = set(ids)
            while left:
                view.apply(push := await anext(pushes))
                if task := view.tasks.get(getattr(push, "task", "")):
                    if task.ended:
                        raise RuntimeError(f"A task is {task.state}: {task.error}")
                    if task.container and task.state == state:
                        left.discard(task.id)
            return ids

        await start([spec("brief", _BLOCK, "ask")] * WAITING, "waiting")
        await start([spec("brief", _BLOCK, "auto")] * RUNNING, "running")
        # Replies that begin late and in turn look like a server's queue, and the pace would then
        # wait for one of them to end. That cannot be while half of the calls have their reply.
        streaming: list[str] = []
        while count := min(len(streaming) + 3, STREAMING - len(streaming)):
            streaming += await start([spec("endless", "Talk.", "ask")] * count, "thinking")
            await _taken_in(tower, streaming, 0)
    return streaming


async def _live_texts(tower: Tower, tasks: Sequence[str]) -> list[str]:
    return [live.text for live in await tower.call(cmd.Watch(tasks=tuple(tasks)))]


def _states(tasks: Iterable[Task]) -> Counter[str]:
    return Counter(task.state if task.container or task.ended else "unplaced" for task in tasks)


async def _taken_in(tower: Tower, streaming: Sequence[str], number: int) -> None:
    """Returns when every reply ends with the piece of this number."""
    while True:
        texts = await _live_texts(tower, streaming)
        if sum(text.rstrip().endswith(f"word{number}") for text in texts) == len(streaming):
            return
        await asyncio.sleep(0.2)


def _clocks(*pids: int) -> list[float]:
    """The time, and then the CPU time of each process."""
    return [time.monotonic(), *map(cpu_seconds, pids)]


def _p95(times: Sequence[float]) -> float:
    return quantiles(times, n=20)[-1]


@contextlib.asynccontextmanager
async def _model() -> AsyncIterator[tuple[str, asyncio.subprocess.Process]]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.fleet_model"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield f"http://127.0.0.1:{int(await process.stdout.readline())}/v1", process
    finally:
        process.kill()
        await process.wait()


@contextlib.asynccontextmanager
async def _supervisor() -> AsyncIterator[tuple[Tower, int]]:
    """This process and those that it starts find the in-memory back end meanwhile."""
    path = [str(_ROOT), str(_ROOT / "tests/support/memory/site")]
    variables = {"SANDTOWER_BACKEND": "memory", "PYTHONPATH": os.pathsep.join(path)}
    with (
        scratch_home() as home,
        patch.dict(os.environ, variables),
        patch.object(sys, "path", [*sys.path, *path]),
    ):
        home.create()
        starter = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "benchmarks.fleet_supervisor", home.data, home.config),
            stdout=asyncio.subprocess.PIPE,
        )
        if complaint := (await starter.communicate())[0]:
            raise RuntimeError(complaint.decode())
        tower = Tower(home, None)
        try:
            async with await Connection.open(home, start=False) as connection:
                yield tower, connection.supervisor.pid
        finally:
            await tower.stop()
