"""Whole tasks against llama.cpp's server and a small model, checked against the server's counters.

Run it with `make check-model ARGS="--model FILE.gguf"`. The prompts suit SmolLM2-135M-Instruct.
"""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from sandtower.client.connection import Connection
from sandtower.core import commands as cmd
from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.live import LiveText
from sandtower.sandbox.interface import CODE_USER
from sandtower.settings.home import Home

CODE = "Repeat this code exactly:\n```python\nimport os\nprint(os.getuid(), 1234 * 5678)\n```"
RAMBLE = "Write a python block that prints 1234*5678."
WINDOW = 768
PATIENCE = 600


@dataclass(frozen=True)
class Run:
    task: dict[str, Any]
    replies: list[ev.Replied]
    notes: str
    pieces: list[str]  # of the first reply, as a console gets them
    server_in: int
    server_out: int

    @property
    def counted(self) -> tuple[int, int]:
        return (
            sum(reply.tokens_in or 0 for reply in self.replies),
            sum(reply.tokens_out or 0 for reply in self.replies),
        )

    @property
    def outcome(self) -> tuple[str | None, int, str | None]:
        return self.task["error_code"], len(self.task["blocks"]), self.task["answer"] or None

    def __str__(self) -> str:
        return "error {}, {} blocks, answer {!r}".format(*self.outcome)


@dataclass(frozen=True)
class Rig:
    program: str
    model: Path
    home: Home

    async def run(self, prompt: str, *flags: str, turns: int = 1, config: str = "") -> Run:
        """One task on a server of its own, so that all that the server counts is the task's."""
        self.home.config.write_text(config)
        async with self._server(*flags) as http, await Connection.open(self.home) as connection:
            await connection.call(cmd.Attach())
            watching = asyncio.create_task(_first_reply(connection))
            try:
                task = await self._sandtower(prompt, turns, f"{http.base_url}v1")
                pieces = await watching
            finally:
                watching.cancel()
            events = await connection.call(cmd.GetEvents(task=task["id"], after=0, limit=1000))
            counters = await _counters_when_idle(http)
        return Run(
            task,
            [event for event in events if isinstance(event, ev.Replied)],
            " ".join(event.text for event in events if isinstance(event, ev.Noted)),
            pieces,
            counters["prompt_tokens_total"],
            counters["tokens_predicted_total"],
        )

    async def _sandtower(self, prompt: str, turns: int, url: str) -> dict[str, Any]:
        environ = {name: value for name, value in os.environ.items() if "OPENAI" not in name}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "sandtower", "run", prompt, "--headless", "--json"),
            *("--base-url", url, "--model", self.model.stem),
            *("--approve", "auto", "--max-turns", str(turns)),
            env={**environ, "SANDTOWER_HOME": str(self.home.data)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        if not isinstance(tasks := json.loads(out or "null"), list):
            raise SandtowerError(f"The task did not start. {err.decode().strip()}")
        return dict(tasks[0])

    @contextlib.asynccontextmanager
    async def _server(self, *flags: str) -> AsyncIterator[httpx2.AsyncClient]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        log = self.home.data / "llama-server.log"
        with log.open("w") as output:
            process = await asyncio.create_subprocess_exec(
                *(self.program, "--model", self.model, "--host", "127.0.0.1", "--port", str(port)),
                *("--threads", "1", "--parallel", "1", "--temp", "0", "--ctx-size", str(WINDOW)),
                # The server's count of prompt tokens leaves out those that it had cached.
                *("--metrics", "--no-cache-prompt", *flags),
                stdout=output,
                stderr=output,
            )
        try:
            url = f"http://127.0.0.1:{port}/"
            async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None) as http:
                while not await _is_ready(http):
                    if process.returncode is not None:
                        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                        raise SandtowerError(f"{self.program} did not start: {last}")
                    await asyncio.sleep(0.1)
                async with asyncio.timeout(PATIENCE):
                    yield http
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _is_ready(http: httpx2.AsyncClient) -> bool:
    try:
        return (await http.get("health")).is_success
    except httpx2.TransportError:
        return False


async def _counters_when_idle(http: httpx2.AsyncClient) -> dict[str, int]:
    while True:
        lines = (await http.get("metrics")).text.splitlines()
        pairs = (line.removeprefix("llamacpp:").split() for line in lines if line[:1] != "#")
        counters = {name: int(value) for name, value in pairs if value.isdigit()}
        if not counters["requests_processing"]:
            return counters
        await asyncio.sleep(0.1)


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


async def checks(rig: Rig) -> AsyncIterator[tuple[str, bool, str]]:
    run = await rig.run(CODE, "--predict", "48", turns=2)
    if not run.replies:
        raise SandtowerError(f"The model never replied. {run.task['error']}")
    first, streamed = run.replies[0], "".join(run.pieces)
    yield (
        "a reply streams",
        len(run.pieces) > 1 and first.text.startswith(streamed),
        f"{len(streamed)} of {len(first.text)} characters in {len(run.pieces)} pieces",
    )
    server = run.server_in, run.server_out
    yield (
        "usage is the server's",
        run.counted == server and run.task["tokens"] == sum(server),
        f"tokens in and out: ours {run.counted}, the server's {server}",
    )
    block = next(iter(run.task["blocks"]), {"code": "", "output": ""})
    yield (
        "its code runs in a sandbox",
        block["code"] in first.text and block["output"] == f"{CODE_USER} {1234 * 5678}\n",
        f"{block['code']!r} printed {block['output']!r}",
    )

    # One token less leaves out only the end mark, so the block looks whole.
    run = await rig.run(CODE, "--predict", str((first.tokens_out or 0) - 1))
    yield (
        "a cut reply does not run",
        run.outcome == ("max_turns", 0, None) and [r.text for r in run.replies] == [first.text],
        f"the same text, cut at {run.server_out} tokens: {run}",
    )

    run = await rig.run(RAMBLE, "--ignore-eos", turns=2)
    totals = [(reply.tokens_in or 0) + (reply.tokens_out or 0) for reply in run.replies]
    yield (
        "a ramble is asked for again",
        run.outcome == ("max_turns", 0, None)
        and totals == [WINDOW, WINDOW]
        and run.counted == (run.server_in, run.server_out),
        f"calls of {totals} tokens in a window of {WINDOW}: {run}",
    )

    run = await rig.run(RAMBLE, "--ignore-eos", config="[limits]\ncode = 16")
    yield (
        "our own cap stops a ramble",
        run.outcome == ("max_turns", 0, None)
        and "[limits]" in run.notes
        and not run.task["tokens"],
        f"{run}; tokens {run.task['tokens']}",
    )

    run = await rig.run("word " * WINDOW)
    yield (
        "a full window fails clearly",
        run.outcome == ("model_context", 0, None) and run.server_out == 0,
        f"{run.task['error_code']}: {run.task['error']}",
    )


async def report(program: str, model: Path) -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        home = Home.at(Path(folder))
        async with await Connection.open(home) as connection:
            try:
                async for name, ok, evidence in checks(Rig(program, model, home)):
                    print(f"{'ok' if ok else 'FAILED':6} {name:28} {evidence}", flush=True)
                    passed &= ok
            finally:
                await connection.call(cmd.Shutdown(mode="force"))
                await connection.closed()
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a GGUF file")
    parser.add_argument("--server", default="llama-server", help="llama.cpp's server program")
    options = parser.parse_args()
    if not (program := shutil.which(options.server)):
        parser.error(f"there is no {options.server}. Install llama.cpp, or give --server.")
    if not options.model.is_file():
        parser.error(f"there is no file {options.model}.")
    try:
        sys.exit(0 if asyncio.run(report(program, options.model)) else 1)
    except SandtowerError as error:
        sys.exit(str(error))
    except TimeoutError:
        sys.exit(f"A task took more than {PATIENCE} s. Try a smaller model.")


if __name__ == "__main__":
    main()
