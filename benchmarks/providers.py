"""Batches left alone with an endpoint that limits them, goes away, or has a small window."""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import Callable

from benchmarks.rig import Rig, Row, rig, seconds
from sandtower.core.spec import Budget, Credentials, ModelSpec
from sandtower.core.state import Task
from sandtower.demo.endpoint import Exchange
from sandtower.protocol import commands as cmd
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import body, python
from tests.support.limits import During, SlidingWindow, TokenBucket, Verdict
from tests.support.long_task import LongTask
from tests.support.provider import Provider, tokens_in
from tests.support.tower import Tower

TASKS, CALLS, RATE = 40, 3, 2
OUTAGE = 180
TURNS = 200


def three_calls(thinking: float = 0.1) -> Callable[[Exchange], None]:
    def respond(exchange: Exchange) -> None:
        time.sleep(thinking)
        replies = sum(message["role"] == "assistant" for message in exchange.body["messages"])
        reply = python(f"print({replies})") if replies < CALLS - 1 else "Done."
        if exchange.body.get("stream"):
            exchange.reply(reply)
        else:
            _reply_unstreamed(exchange, reply)

    return respond


async def limited() -> list[Row]:
    def make() -> Provider:
        return Provider(three_calls(), SlidingWindow(RATE, retry_after=1))

    return await _beside_inspect(f"{RATE} calls a second", make, targets=True)


async def bucket() -> list[Row]:
    def make() -> Provider:
        return Provider(three_calls(), TokenBucket(RATE, size=10))

    return await _beside_inspect("a token bucket", make)


async def serial() -> list[Row]:
    """The line is several times as long as the silence that a call is allowed."""

    def make() -> Provider:
        return Provider(three_calls(thinking=1 / RATE), at_once=1)

    return await _beside_inspect("one call at a time", make, idle_timeout=5)


async def _beside_inspect(
    name: str, make: Callable[[], Provider], targets: bool = False, **model: float
) -> list[Row]:
    async with rig() as tower:
        with contextlib.closing(make()) as ours:
            began = time.monotonic()
            failed = _failed(await _ended(tower, await _submit(tower, ours, TASKS, **model)))
            took = time.monotonic() - began
    with contextlib.closing(make()) as theirs:
        their_failed = await _inspect(theirs.url)
    # Inspect is timed from its first call to its last reply, so without its start-up.
    their_took = theirs.last_ended - min(theirs.answered)
    used, refused = _shares(ours, took)
    holds = not failed and (not targets or (used >= 0.85 and refused <= 0.3))
    target = "none fails" + (", 85% used, 30% refused" if targets else "")
    return [
        Row(f"{TASKS} tasks, {name}", _figures(ours, failed, took), target, holds),
        Row("  Inspect AI", _figures(theirs, their_failed, their_took)),
    ]


async def outage() -> list[Row]:
    return [await _outage(refuse_connections) for refuse_connections in (True, False)]


async def _outage(refuse_connections: bool) -> Row:
    async with rig() as tower:
        with contextlib.closing(Provider(three_calls())) as provider:
            ids = await _submit(tower, provider, 200)
            await _ended(tower, ids[:30])
            if refuse_connections:
                await asyncio.to_thread(provider.close)
            else:
                provider.limit = During(0, OUTAGE, Verdict(503, "Service unavailable"))
            await asyncio.sleep(2)
            queued = {task.id for task in await _tasks(tower) if task.state == "queued"}
            await asyncio.sleep(OUTAGE - 2)
            started = sum(bool(t.container) for t in await _tasks(tower) if t.id in queued)
            if refuse_connections:
                provider.reopen()
            back = time.monotonic()
            failed = _failed(await _ended(tower, ids))
    noticed = min(at for at in provider.answered if at >= back - 1) - back
    fault = "refused connections" if refuse_connections else "503s"
    figure = f"{failed} failed; {started} of {len(queued)} queued tasks got a sandbox meanwhile; "
    figure += f"the first call came {seconds(noticed)} after its end"
    figure += "" if refuse_connections else f", {len(provider.refused)} calls refused"
    return Row(f"200 tasks, {OUTAGE} s of {fault}", figure, "none fails", not failed)


async def window() -> list[Row]:
    """The window is measured: it is what an unlimited run sends in its eleventh call."""
    async with rig() as bench:
        with contextlib.closing(Provider(trial := LongTask(10, 10**6, prose=40))) as provider:
            await _ended(bench, await _submit(bench, provider, 1))
        model = LongTask(TURNS, tokens_in(trial.taken[-1]), prose=40)
        tower = Tower(bench.home, None)
        with contextlib.closing(Provider(model)) as provider:
            [task] = await _submit(bench, provider, 1)
            await bench.until([task], lambda found: found.turns >= TURNS // 2)
            await tower.crash()
            select = cmd.Selection(tasks=(task,))
            await tower.call(cmd.Resume(select=select, credentials=Credentials()))
            [done] = await _ended(bench, [task])
        compactions = await tower.events(task, "compaction")
        steps = read_file(Store(bench.home.store), done.snapshot, "steps").split()
    whole = done.state == "done" and list(map(int, steps)) == list(range(1, TURNS + 1))
    figure = (
        f"{done.state}, {len(steps)} steps in a window of {model.window} tokens; "
        f"{len(compactions)} compactions, {len(model.summaries)} with a summary; "
        f"{len(model.refused)} call refused"
    )
    return [Row(f"{TURNS} turns, with a crash", figure, "each step once", whole)]


async def _submit(tower: Rig, provider: Provider, count: int, **model: float) -> list[str]:
    changes = {"model": ModelSpec(name="small", base_url=provider.url, **model), "prompt": "Work."}
    spec = tower.spec("", budget=Budget(max_turns=TURNS + 1)).model_copy(update=changes)
    return await tower.submit([spec] * count)


async def _ended(tower: Rig, ids: list[str]) -> list[Task]:
    return await tower.until(ids, lambda task: task.ended)


async def _tasks(tower: Rig) -> list[Task]:
    return await tower.connection.call(cmd.ListTasks())


async def _inspect(url: str) -> int:
    """How many of its samples failed."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.inspect_rival", url, str(TASKS), str(CALLS)),
        stdout=asyncio.subprocess.PIPE,
    )
    return int((await process.communicate())[0].split()[-1])


def _failed(tasks: list[Task]) -> int:
    return sum(task.state != "done" for task in tasks)


def _shares(provider: Provider, took: float) -> tuple[float, float]:
    answered, refused = len(provider.answered), len(provider.refused)
    return answered / (RATE * took), refused / (answered + refused)


def _figures(provider: Provider, failed: int, took: float) -> str:
    used, refused = _shares(provider, took)
    return f"{failed} failed, {seconds(took)}, {used:.0%} of the limit used, {refused:.0%} refused"


def _reply_unstreamed(exchange: Exchange, text: str) -> None:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    whole = {"id": "chat", "model": "small", "choices": [{**choice, "finish_reason": "stop"}]}
    body(json.dumps(whole))(exchange)
