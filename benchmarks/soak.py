"""Kills the supervisor at seeded random moments under load, and counts what must never happen.

Each block that the model writes has a number of its own. It appends that number to a file on the
host, which no crash can roll back, and to one in its workspace, which checkpoints must keep right.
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
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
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
from tests.support.writer import BUSY_WRITER, is_whole

KILLS = int(os.environ.get("KILLS", "100"))
SEED = 1
TASKS = 6  # unfinished at any time, over fewer slots so that some are queued
SLOTS = 4
TURNS = 5
LONGEST_LIFE = 4.5  # seconds, of which a supervisor takes about 1.5 to load AutoGen
_NUMBER = re.compile(r"\bn\d+\b")


class Soak:
    def __init__(self, home: Home, witness: Path) -> None:
        self.home = home
        self.witness = witness
        self.approved: set[str] = set()
        self.finished: dict[str, int] = defaultdict(int)  # the last turn that each task reported
        self.hit: Counter[str] = Counter()  # the states that kills found tasks in
        self.lost_turns = 0
        self._numbers = itertools.count()
        self._random = random.Random(SEED)
        self.model = ChatServer(self._respond)

    async def one_life(self, seconds: float | None) -> None:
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
                if specs := [self._spec()] * (TASKS - len(states)):
                    await connection.call(cmd.Submit(specs=specs, credentials=Credentials()))
                loop = asyncio.get_running_loop()
                loop.call_later(seconds, os.kill, connection.supervisor.pid, signal.SIGKILL)
            with contextlib.suppress(Disconnected):
                pushes = connection.pushes()
                while seconds is not None or states:
                    await self._heed(connection, await anext(pushes), states)
                await connection.call(cmd.Shutdown())
            await connection.closed()
            self.hit.update(states.values())

    async def _heed(self, connection: Connection, push: object, states: dict[str, str]) -> None:
        match push:
            case ev.Requested():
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
        if approve := self._random.random() > 0.15:
            self.approved.add(request.content.split()[1])
        seen = cmd.Seen(id=request.id, sha256=request.sha256)
        with contextlib.suppress(Disconnected):  # pushes that came before the kill still count
            await connection.call(cmd.Decide(requests=[seen], approve=approve))

    def _spec(self) -> TaskSpec:
        mount = Mount(source=str(self.witness), target="/witness", writable=True)
        model = ModelSpec(base_url=self.model.url)
        return TaskSpec(prompt="Count.", model=model, sandbox=SandboxSpec(mounts=(mount,)))

    def _respond(self, exchange: Exchange) -> None:
        """Its answer says what it last heard of the busy file, and which blocks have run."""
        messages = exchange.body["messages"]
        if sum(message["role"] == "assistant" for message in messages) < TURNS:
            code = (
                f"echo n{next(self._numbers)} | tee -a /witness/ran ran; sleep 0.1\n{BUSY_WRITER}"
            )
            exchange.reply(f"```sh\n{code}\n```", pace=0.01)
        else:
            results = " ".join(m["content"] for m in messages if m["role"] == "user")
            since_the_last_block = _NUMBER.split(results)[-1]
            busy = "gone" if "out of date. Left out busy" in since_the_last_block else "there"
            exchange.reply(" ".join([busy, *_NUMBER.findall(results)]))


async def soak() -> list[Row]:
    moments = random.Random(SEED)
    with scratch_home() as home, tempfile.TemporaryDirectory() as folder:
        (witness := Path(folder)).chmod(0o777)
        run = Soak(home, witness)
        left: set[str] = set()
        backend = await plugin("docker").connect(plugin("docker").locate(os.environ), home.cache)
        for _ in range(KILLS):
            await run.one_life(moments.uniform(0, LONGEST_LIFE))
        left |= await _left_after_a_sweep(backend, home)
        await run.one_life(None)
        left |= await _left_after_a_sweep(backend, home)
        tasks = await _all_tasks(home)
        ran = Counter((witness / "ran").read_text().split())
        store = Store(home.store)
        found = Counter(fact for task in tasks for fact in _findings(store, task, ran))
        run.model.close()
        await backend.aclose()
    counts = {
        "lost turns": run.lost_turns,
        "blocks run twice on one approval": sum(times > 1 for times in ran.values()),
        "unapproved runs": len(ran.keys() - run.approved),
        "containers or volumes left after one sweep": len(left),
        "tasks not done in the end": sum(task.state != "done" for task in tasks),
        "tasks whose files and conversation disagree": found["mismatched"],
        "tasks with a block that the file on the host lacks": found["unwitnessed"],
        "busy files that are torn": found["torn"],
        "busy files that are gone with no word to the model": found["gone unsaid"],
    }
    states = ", ".join(f"{count} {state}" for state, count in run.hit.most_common())
    return [
        Row(f"{KILLS} kills of the supervisor", f"{len(tasks)} tasks, {len(ran)} blocks run"),
        Row("  tasks at the moment of a kill", states),
        Row("  busy files that a kill took, as the model was told", str(found["gone"])),
        *(Row(f"  {name}", str(count), "0", count == 0) for name, count in counts.items()),
    ]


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
