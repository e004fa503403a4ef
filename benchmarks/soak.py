"""Kills the supervisor at seeded random moments under load, and counts what must never happen.

Each block that the model writes has a number of its own. It tells that number to a witness on the
host, which no crash rolls back, and adds it to a file in its workspace for checkpoints to keep.
Meanwhile a background process in each sandbox rewrites a file of 4 MB every 10 ms. A turn's
snapshot may have to leave that file out. If a kill then takes the sandbox, the model must be told.
"""

import asyncio
import contextlib
import itertools
import os
import random
import re
import signal
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from benchmarks.rig import Row, scratch_home
from sandtower.client.connection import Connection, Disconnected
from sandtower.core import events as ev
from sandtower.core.requests import Request
from sandtower.core.spec import Credentials, ModelSpec, Mount, SandboxSpec, TaskSpec
from sandtower.core.state import Task
from sandtower.demo.endpoint import ChatServer, Exchange
from sandtower.protocol import commands as cmd
from sandtower.reaper.reaper import Reaper
from sandtower.sandbox.backends.docker.backend import DockerBackend
from sandtower.sandbox.owner import FOLDER_LABEL
from sandtower.sandbox.plugins import plugin
from sandtower.settings.home import Home
from sandtower.workspace.store import Store
from tests.support.archives import contents
from tests.support.tower import Tower
from tests.support.writer import BUSY_WRITER, is_whole

KILLS = int(os.environ.get("KILLS", "100"))
SEED = 1
TASKS = 6  # unfinished at any time, over fewer slots so that some are queued
SLOTS = 4
TURNS = 5
LONGEST_LIFE = 4.5  # seconds, of which a supervisor takes about 1.5 to load AutoGen
_NUMBER = re.compile(r"\bn\d+\b")


class Witness(NamedTuple):
    """How the host learns that a block has run."""

    command: str  # reads a block's number, tells the host, adds it to the file `ran`, and prints it
    fields: Mapping[str, Any]  # what a task's spec needs for that
    ran: Callable[[], Counter[str]]  # how often the host has heard each number


class Soak:
    """The supervisors of one home, one after another. Each decision takes `hesitation` seconds."""

    def __init__(self, home: Home, witness: Witness, hesitation: float) -> None:
        self.home = home
        self.witness = witness
        self.hesitation = hesitation
        self.kills: list[float] = []  # by the wall clock
        self.approved: set[str] = set()
        self.finished: dict[str, int] = defaultdict(int)  # the last turn that each task reported
        self.hit: Counter[str] = Counter()  # the states that kills found tasks in
        self.lost_turns = 0
        self._numbers = itertools.count()
        self._random = random.Random(SEED)
        self._moments = random.Random(SEED)
        self.model = ChatServer(self._respond)

    async def live_and_die(self, longest: float) -> None:
        await self._one_life(self._moments.uniform(0, longest))

    async def finish(self, kinds: str, sweep: Callable[[], Awaitable[set[str]]]) -> list[Row]:
        """Let all tasks end, and count. `sweep` returns what it has left, of these `kinds`."""
        left = await sweep()
        await self._one_life(None)
        left |= await sweep()
        tasks, ran = await _all_tasks(self.home), self.witness.ran()
        store = Store(self.home.store)
        found = Counter(fact for task in tasks for fact in _findings(store, task, ran))
        counts = {
            "lost turns": self.lost_turns,
            "blocks run twice on one approval": sum(times > 1 for times in ran.values()),
            "unapproved runs": len(ran.keys() - self.approved),
            f"{kinds} left after one sweep": len(left),
            "tasks not done in the end": sum(task.state != "done" for task in tasks),
            "tasks whose files and conversation disagree": found["mismatched"],
            "tasks with a block that the host did not witness": found["unwitnessed"],
            "busy files that are torn": found["torn"],
            "busy files that are gone with no word to the model": found["gone unsaid"],
        }
        work = f"{len(tasks)} tasks, {len(ran)} blocks run"
        states = ", ".join(f"{count} {state}" for state, count in self.hit.most_common())
        return [
            Row(f"{len(self.kills)} kills of the supervisor", work),
            Row("  tasks at the moment of a kill", states),
            Row("  busy files that a kill took, as the model was told", str(found["gone"])),
            *(Row(f"  {name}", str(count), "0", count == 0) for name, count in counts.items()),
        ]

    async def _one_life(self, seconds: float | None) -> None:
        """Resume, top up and approve for `seconds`, then kill. With None, until all are done."""
        async with await Connection.open(self.home) as connection:
            await connection.call(cmd.SetSlots(slots=SLOTS))
            await connection.call(cmd.Attach())
            for task in await connection.call(cmd.ListTasks()):
                self.lost_turns += max(self.finished[task.id] - task.turns, 0)
            select = cmd.Selection(states=("interrupted",))
            resumed = await connection.call(cmd.Resume(select=select, credentials=Credentials()))
            states = {task.id: task.state for task in resumed.tasks}
            if seconds is not None:
                await self._submit(connection, TASKS - len(states))
                loop = asyncio.get_running_loop()
                loop.call_later(seconds, self._kill, connection.supervisor.pid)
            with contextlib.suppress(Disconnected):
                pushes = connection.pushes()
                while seconds is not None or states:
                    await self._heed(connection, push := await anext(pushes), states)
                    if seconds is not None and isinstance(push, ev.Ended):
                        await self._submit(connection, 1)
                await connection.call(cmd.Shutdown())
            await connection.closed()
            self.hit.update(states.values())

    def _kill(self, pid: int) -> None:
        os.kill(pid, signal.SIGKILL)
        self.kills.append(time.time())

    async def _heed(self, connection: Connection, push: object, states: dict[str, str]) -> None:
        match push:
            case ev.Requested(asked=True):
                await self._decide(connection, push.request)
            case ev.Checkpointed():
                self.finished[push.task] = push.turn
            case ev.Submitted():
                states[push.task] = "queued"
            case ev.StateChanged():
                states[push.task] = push.state
            case ev.Ended():
                del states[push.task]

    async def _decide(self, connection: Connection, request: Request) -> None:
        await asyncio.sleep(self.hesitation)
        if connection.is_closed:
            return
        if approve := self._random.random() > 0.15:
            self.approved.add(request.content.split()[1])
        seen = cmd.Seen(id=request.id, sha256=request.sha256)
        with contextlib.suppress(Disconnected):  # pushes that came before the kill still count
            await connection.call(cmd.Decide(requests=[seen], approve=approve))

    async def _submit(self, connection: Connection, count: int) -> None:
        model = ModelSpec(base_url=self.model.url)
        if specs := [TaskSpec(prompt="Count.", model=model, **self.witness.fields)] * count:
            with contextlib.suppress(Disconnected):
                await connection.call(cmd.Submit(specs=specs, credentials=Credentials()))

    def _respond(self, exchange: Exchange) -> None:
        """Its answer says what it last heard of the busy file, and which blocks have run."""
        messages = exchange.body["messages"]
        if sum(message["role"] == "assistant" for message in messages) < TURNS:
            code = f"echo n{next(self._numbers)} | {self.witness.command}; sleep 0.1\n{BUSY_WRITER}"
            exchange.reply(f"```sh\n{code}\n```", pace=0.01)
        else:
            results = " ".join(m["content"] for m in messages if m["role"] == "user")
            since_the_last_block = _NUMBER.split(results)[-1]
            busy = "gone" if "out of date. Left out busy" in since_the_last_block else "there"
            exchange.reply(" ".join([busy, *_NUMBER.findall(results)]))


@contextlib.asynccontextmanager
async def soaking(home: Home, witness: Witness, hesitation: float = 0.0) -> AsyncIterator[Soak]:
    run = Soak(home, witness, hesitation)
    with contextlib.closing(run.model):
        try:
            yield run
        finally:
            await Tower(home, None).stop()


async def soak() -> list[Row]:
    with scratch_home() as home, tempfile.TemporaryDirectory() as folder:
        backend = await plugin("docker").connect(plugin("docker").locate(os.environ), home.cache)
        async with contextlib.aclosing(backend), soaking(home, _mounted(Path(folder))) as run:
            for _ in range(KILLS):
                await run.live_and_die(LONGEST_LIFE)
            return await run.finish(
                "containers or volumes", lambda: _left_after_a_sweep(backend, home)
            )


def _mounted(folder: Path) -> Witness:
    folder.chmod(0o777)
    mount = Mount(source=str(folder), target="/witness", writable=True)
    return Witness(
        "tee -a /witness/ran ran",
        {"sandbox": SandboxSpec(mounts=(mount,))},
        lambda: Counter((folder / "ran").read_text().split()),
    )


def _findings(store: Store, task: Task, witnessed: Container[str]) -> Iterator[str]:
    files = contents(store, task.snapshot)
    numbers = files.get("ran", b"").decode().split()
    heard, *answered = (task.answer or "nothing").split()
    if numbers != answered:
        yield "mismatched"
    if not all(number in witnessed for number in numbers):
        yield "unwitnessed"
    if "busy" in files and not is_whole(files["busy"]):
        yield "torn"
    if numbers and "busy" not in files:
        yield "gone" if heard == "gone" else "gone unsaid"


async def _all_tasks(home: Home) -> list[Task]:
    async with await Connection.open(home) as connection:
        tasks = await connection.call(cmd.ListTasks())
        await connection.call(cmd.Shutdown())
        await connection.closed()
    return tasks


async def _left_after_a_sweep(backend: DockerBackend, home: Home) -> set[str]:
    """Asks the engine itself, so that a blind spot of the reaper's would show."""
    await Reaper(backend, home.rescued).sweep(home.owners)
    engine = backend.engine
    ours = {"label": f"{FOLDER_LABEL}={quote(str(home.owners))}"}
    containers = await engine.call(engine.api.containers, all=True, filters=ours)
    volumes = (await engine.call(engine.api.volumes, filters=ours))["Volumes"] or []
    return {found.get("Id") or found["Name"] for found in containers + volumes}
