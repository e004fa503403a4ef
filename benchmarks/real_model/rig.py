"""Runs a `sandtower run` command against a server of its own, and gathers what came of it."""

import asyncio
import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.real_model.server import serve
from sandtower.client.connection import Connection
from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText
from sandtower.settings.home import Home

ROOT = Path(__file__).parents[2]
PATIENCE = 900

E = TypeVar("E")


@dataclass(frozen=True)
class Run:
    tasks: list[dict[str, Any]]
    events: list[ev.Event]
    pieces: list[str]  # of the first reply, as a console gets them
    server_tokens: tuple[int, int]

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def tokens(self) -> tuple[int, int]:
        billed = self.all(ev.Billed)
        return sum(e.tokens_in or 0 for e in billed), sum(e.tokens_out or 0 for e in billed)

    @property
    def endings(self) -> list[str]:
        return [task["error_code"] or task["state"] for task in self.tasks]

    @property
    def outputs(self) -> list[str]:
        return [block["output"] for task in self.tasks for block in task["blocks"]]

    def __str__(self) -> str:
        endings = ", ".join(f"{count} {ending}" for ending, count in Counter(self.endings).items())
        return f"{endings}; blocks run: {len(self.outputs)}"


@dataclass(frozen=True)
class Rig:
    program: Path
    model: Path
    home: Home

    async def run(self, arguments: Sequence[str], server: Sequence[str], config: str = "") -> Run:
        self.home.config.write_text(config)
        async with (
            asyncio.timeout(PATIENCE),
            serve(self.program, self.model, self.home.data / "server.log", *server) as llama,
            await Connection.open(self.home) as connection,
        ):
            await connection.call(cmd.Attach())
            watching = asyncio.create_task(_first_reply(connection))
            try:
                tasks = await self._sandtower(arguments, llama.url)
                pieces = await watching
            finally:
                watching.cancel()
            events = []
            for task in tasks:
                events += await connection.call(cmd.GetEvents(task=task["id"], after=0, limit=999))
            return Run(tasks, events, pieces, await llama.tokens_when_idle())

    async def _sandtower(self, arguments: Sequence[str], url: str) -> list[dict[str, Any]]:
        environ = {name: value for name, value in os.environ.items() if "OPENAI" not in name}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "sandtower", "run", *arguments, "--headless", "--json"),
            *("--model", self.model.stem, "--approve", "auto"),
            env={**environ, "SANDTOWER_HOME": str(self.home.data), "OPENAI_BASE_URL": url},
            cwd=ROOT,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        if not isinstance(tasks := json.loads(out or "null"), list):
            raise SandtowerError(f"The task did not start. {err.decode().strip()}")
        return tasks


async def _first_reply(connection: Connection) -> list[str]:
    pieces: list[LiveText] = []
    async for push in connection.pushes():
        if isinstance(push, ev.Submitted):
            pieces += await connection.call(cmd.Watch(tasks=(push.task,)))
        elif isinstance(push, LiveText):
            pieces.append(push)
        elif isinstance(push, ev.Replied | ev.Ended):
            break
    return [piece.text for piece in pieces if piece.agent and piece.text]
