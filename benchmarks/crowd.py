"""The console and the supervisor with a hundred live tasks, and with two hundred."""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import AsyncIterator
from statistics import quantiles

from benchmarks.rig import Footprint, Rig, Row, machine_load, ratio_row, rig, seconds
from benchmarks.terminal import Terminal, console
from sandtower.core.spec import ModelSpec
from sandtower.protocol import commands as cmd

TOKENS_A_SECOND = 20  # for each streaming task
PRESSES = 200


async def waiting() -> list[Row]:
    """The CPU is the whole machine's, less what it used before: engine, shims and keepers too."""
    (rest,) = await machine_load(5)
    rows = []
    async with rig() as tower:
        await tower.connection.call(cmd.SetSlots(slots=200))
        with console(tower.home) as terminal:
            for count in (100, 200):
                began = time.perf_counter()
                ids = await tower.submit([tower.spec("print(1)", "ask")] * 100)
                await tower.until(ids, lambda task: task.state == "waiting")
                started = time.perf_counter() - began
                await asyncio.sleep(5)
                whole, ours, screen = await machine_load(20, [tower.pid, terminal.pid])
                memory = sum(Footprint.of(pid).megabytes for pid in (tower.pid, terminal.pid))
                cpu = f"{whole - rest:.1f}% of a core: supervisor {ours:.1f}, console {screen:.1f}"
                targets = [("15%", whole - rest <= 15), ("400 MB", memory <= 400)]
                cpu_target, memory_target = targets if count == 100 else [(), ()]
                rows += [
                    Row(f"{count} tasks waiting, console open", cpu, *cpu_target),
                    Row("  supervisor and console", f"{memory:.0f} MB", *memory_target),
                    Row("  starting the last 100", seconds(started)),
                ]
    return rows


async def keys() -> list[Row]:
    async with rig() as tower, _endless_model() as url:
        await tower.connection.call(cmd.SetSlots(slots=200))
        loaded = [await _stream_more(tower, url), await _stream_more(tower, url)]
        await tower.connection.call(cmd.Kill(select=cmd.Selection(states=("thinking",))))
        with console(tower.home) as terminal:
            idle = await _key_to_paint(terminal)
    (hundred, load), (two_hundred, more_load) = loaded
    return [
        ratio_row("key to paint, p95, 100 tasks streaming", hundred, idle, "idle", 2),
        Row("  CPU meanwhile", load),
        ratio_row("  with 200", two_hundred, idle, "idle", None),
        Row("  CPU meanwhile", more_load),
    ]


async def _stream_more(tower: Rig, url: str) -> tuple[float, str]:
    spec = tower.spec("").model_copy(update={"model": ModelSpec(base_url=url)})
    await tower.until(await tower.submit([spec] * 100), lambda task: task.container is not None)
    with console(tower.home) as terminal:
        latency = await _key_to_paint(terminal)
        _, ours, screen = await machine_load(5, [tower.pid, terminal.pid])
    return latency, f"supervisor {ours:.0f}% of a core, console {screen:.0f}%"


async def _key_to_paint(terminal: Terminal) -> float:
    await terminal.shows(r" 1 of \d\d\d ")
    await asyncio.sleep(2)
    return quantiles(await walk(terminal), n=20)[-1]


async def walk(terminal: Terminal, row: int = 1, direction: int = 1) -> list[float]:
    """Times keys that walk from a row of the task list and back. Each opens another transcript."""
    times = []
    for press in range(PRESSES):
        step = direction if press % 40 < 20 else -direction
        row += step
        terminal.press("j" if step > 0 else "k")
        times.append(await terminal.shows(rf" {row:,} of \d"))
        await asyncio.sleep(0.11)
    return times


@contextlib.asynccontextmanager
async def _endless_model() -> AsyncIterator[str]:
    """One loop writes to every stream, so that the model takes little of the machine."""
    streams: list[asyncio.StreamWriter] = []

    async def greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        streams.append(writer)

    async def talk() -> None:
        for count in itertools.count(1):
            delta = {"content": f"word{count}" + (" " if count % 9 else "\n")}
            line = f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()
            for stream in streams:
                if not stream.is_closing():
                    stream.write(line)
            await asyncio.sleep(1 / TOKENS_A_SECOND)

    server = await asyncio.start_server(greet, "127.0.0.1", 0, backlog=512)
    talking = asyncio.create_task(talk())
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    finally:
        talking.cancel()
        server.close()
        for stream in streams:
            stream.close()
