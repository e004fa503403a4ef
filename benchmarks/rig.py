"""What every benchmark stands on: a home of its own, its supervisor, and a scripted model."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandtower.client.connection import Connection
from sandtower.client.view import Fleet
from sandtower.core.spec import ApprovalMode, ApprovalSpec, Credentials, ModelSpec, TaskSpec
from sandtower.core.state import Task
from sandtower.demo.endpoint import ChatServer, Exchange
from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from tests.support.tower import Tower


class CannotRun(Exception):
    """This machine lacks what a benchmark needs. The message says what."""


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    target: str = ""
    holds: bool | None = None


def ratio_row(work: str, ours: float, baseline: float, name: str, most: float | None) -> Row:
    """Seconds beside a baseline's. With `most`, the ratio has that target."""
    figure = f"{seconds(ours)}, {ours / baseline:.2f}x {name} ({seconds(baseline)})"
    if most is None:
        return Row(work, figure)
    return Row(work, figure, f"{most:g}x", ours <= most * baseline)


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def echo_once(exchange: Exchange) -> None:
    """A model that replies with the prompt, which holds the code, and then is done."""
    messages = exchange.body["messages"]
    replied = any(message["role"] == "assistant" for message in messages)
    exchange.reply("Done." if replied else messages[1]["content"])


class Rig:
    def __init__(self, home: Home, model: ChatServer, connection: Connection) -> None:
        self.home = home
        self.model = model
        self.connection = connection
        self.pid = connection.supervisor.pid

    def spec(self, code: str, approve: ApprovalMode = "auto", **fields: Any) -> TaskSpec:
        return TaskSpec(
            prompt=f"```python\n{code}\n```",
            model=ModelSpec(base_url=self.model.url),
            approval=ApprovalSpec(mode=approve),
            **fields,
        )

    async def submit(self, specs: Sequence[TaskSpec]) -> list[str]:
        command = cmd.Submit(specs=list(specs), credentials=Credentials())
        return [task.id for task in (await self.connection.call(command)).tasks]

    async def until(self, ids: Sequence[str], reached: Callable[[Task], bool]) -> list[Task]:
        """Wait until each of the tasks has been seen to meet the condition."""
        async with await Connection.open(self.home) as connection:
            fleet = Fleet(await connection.call(cmd.Attach(tasks=tuple(ids))))
            left = {task for task in ids if not _check(fleet.tasks[task], reached)}
            pushes = connection.pushes()
            while left:
                fleet.apply(push := await anext(pushes))
                task = getattr(push, "task", None)
                if task in left and _check(fleet.tasks[task], reached):
                    left.remove(task)
            return [fleet.tasks[task] for task in ids]

    async def run(self, specs: Sequence[TaskSpec]) -> list[Task]:
        return await self.until(await self.submit(specs), lambda task: task.state == "done")


def _check(task: Task, reached: Callable[[Task], bool]) -> bool:
    if task.ended and not reached(task):
        raise RuntimeError(f"A task is {task.state}: {task.error}")
    return reached(task)


@contextlib.contextmanager
def scratch_home() -> Iterator[Home]:
    """Knows the image already if the user's own home does."""
    with tempfile.TemporaryDirectory(prefix="sandtower-bench-") as folder:
        home = Home.at(Path(folder))
        if (cache := Home.find().cache).is_dir():
            shutil.copytree(cache, home.cache)
        yield home


@contextlib.asynccontextmanager
async def rig(respond: Callable[[Exchange], None] = echo_once) -> AsyncIterator[Rig]:
    """A running supervisor that has finished one task, and so has loaded all that tasks need."""
    with scratch_home() as home, contextlib.closing(ChatServer(echo_once)) as model:
        async with await Connection.open(home) as connection:
            try:
                ready = Rig(home, model, connection)
                await ready.run([ready.spec("print(1)")])
                model.respond = respond
                yield ready
            finally:
                await Tower(home, None).stop()  # which may not be the one that was started


@dataclass(frozen=True)
class Footprint:
    megabytes: float
    threads: int
    descriptors: int

    @classmethod
    def of(cls, pid: int) -> "Footprint":
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        return cls(int(status["VmRSS"]) * 1024 / 1e6, int(status["Threads"]), descriptors)

    def __str__(self) -> str:
        return f"{self.megabytes:.0f} MB, {self.threads} threads, {self.descriptors} descriptors"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def machine_cpu_seconds() -> float:
    user, nice, system, _, _, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, irq, softirq))) / os.sysconf("SC_CLK_TCK")


async def machine_load(over: float, pids: Sequence[int] = ()) -> list[float]:
    """Percent of one core used by the whole machine, and then by each process."""

    def used() -> list[float]:
        return [machine_cpu_seconds(), *map(cpu_seconds, pids)]

    began, before = time.monotonic(), used()
    await asyncio.sleep(over)
    span = time.monotonic() - began
    return [100 * (now - then) / span for now, then in zip(used(), before, strict=True)]
