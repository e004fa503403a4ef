"""What a sandbox costs, beside the bare engine and other libraries."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from statistics import median

from benchmarks.rig import Row, echo_once, ratio_row, rig, scratch_home, seconds
from benchmarks.rivals import Rivals
from sandtower.client.connection import Connection
from sandtower.core import events as ev
from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.spec import Budget, SandboxSpec
from sandtower.demo.endpoint import Exchange
from sandtower.protocol import commands as cmd
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.plugins import open_backend

Way = Callable[[str], Awaitable[str]]

QUICK = "print(1)"
SLEEPER = "import time; time.sleep(5); print(1)"


@contextlib.asynccontextmanager
async def _ways() -> AsyncIterator[tuple[Way, Rivals]]:
    with scratch_home() as home:
        async with open_backend(os.environ, home.cache) as backend:
            image = await backend.image(None, print)

            async def ours(code: str) -> str:
                block = Code(language="python", code=code)
                async with open_sandbox(
                    backend, SandboxSpec(), image, task="bench", owners=home.owners
                ) as sandbox:
                    return (await sandbox.run(block, Stopwatch(60))).output

            yield ours, Rivals(backend.engine, image)


async def _timed(way: Way, code: str, at_once: int = 1) -> float:
    began = time.perf_counter()
    outputs = await asyncio.gather(*(way(code) for _ in range(at_once)))
    # The SDK's own exec drops early output now and then, which is no failure of the run.
    if not {output.strip() for output in outputs} <= {"1", ""}:
        raise RuntimeError(f"{way.__name__} printed {outputs}")
    return time.perf_counter() - began


async def single() -> list[Row]:
    async with _ways() as (ours, rivals):
        pairs = [(await _timed(ours, QUICK), await _timed(rivals.bare, QUICK)) for _ in range(15)]
        mine, bare = map(median, zip(*pairs, strict=True))
        rows = [ratio_row("one sandbox, start to gone", mine, bare, "bare", 1.25)]
        for way, runs in ((rivals.recipe, 5), (rivals.ag2, 5), (rivals.stock, 1)):
            taken = median([await _timed(way, QUICK) for _ in range(runs)])
            rows.append(ratio_row(f"  {way.__name__}", taken, bare, "bare", None))
    return rows


async def thirty() -> list[Row]:
    async with _ways() as (_, rivals), rig() as tower:

        async def whole_tasks(code: str = SLEEPER) -> float:
            began = time.perf_counter()
            await tower.run([tower.spec(code)] * 30)
            return time.perf_counter() - began

        pairs = [(await whole_tasks(), await _timed(rivals.bare, SLEEPER, 30)) for _ in range(3)]
        mine, bare = map(median, zip(*pairs, strict=True))
        rows = [ratio_row("30 tasks at once, each sleeping 5 s", mine, bare, "bare", 1.25)]
        writing = await whole_tasks(f"open('result', 'w').write('1'); {SLEEPER}")
        rows.append(ratio_row("  each with a file to snapshot", writing, bare, "bare", None))
        for way in (rivals.recipe, rivals.ag2):
            taken = await _timed(way, SLEEPER, 30)
            rows.append(ratio_row(f"  {way.__name__}", taken, bare, "bare", None))
    return rows


async def approval() -> list[Row]:
    """From sending the decision to receiving the block's result, as a client sees it."""

    def always_code(exchange: Exchange) -> None:
        exchange.reply(exchange.body["messages"][1]["content"])

    async with (
        _ways() as (_, rivals),
        rig(always_code) as tower,
        await Connection.open(tower.home) as console,
    ):
        await console.call(cmd.Attach())
        await tower.submit([tower.spec(QUICK, "ask", budget=Budget(max_turns=100))])
        mine, bare, began = [], [], 0.0
        with rivals.bare_container() as container:
            async for push in console.pushes():
                if isinstance(push, ev.Requested):
                    await asyncio.sleep(0.6)  # an operator reads before deciding
                    began = time.perf_counter()
                    rivals.bare_exec(container, QUICK)
                    bare.append(time.perf_counter() - began)
                    await asyncio.sleep(0.1)
                    began = time.perf_counter()
                    seen = cmd.Seen(id=push.request.id, sha256=push.request.sha256)
                    await console.call(cmd.Decide(requests=[seen], approve=True))
                elif isinstance(push, ev.BlockFinished):
                    mine.append(time.perf_counter() - began)
                    if len(mine) == 21:
                        break
    return [ratio_row("approval to result", median(mine), median(bare), "a bare exec", 0.5)]


async def overlap() -> list[Row]:
    def slow(exchange: Exchange) -> None:
        time.sleep(1)
        echo_once(exchange)

    spare = []
    async with rig(slow) as tower:
        for _ in range(5):
            (task,) = await tower.run([tower.spec(QUICK)])
            events = await tower.connection.call(cmd.GetEvents(task=task.id))
            first = {event.type: event.at for event in reversed(events)}
            spare.append(first["reply"] - first["sandbox"])
    least = min(spare)
    figure = f"none: ready {seconds(least)} early" if least >= 0 else seconds(-least)
    return [Row("wait for the sandbox, model taking 1 s", figure, "none", least >= 0)]
