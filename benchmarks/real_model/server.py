"""llama.cpp's server on loopback, for as long as one check takes."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from pathlib import Path

import httpx2

from sandtower.core.errors import SandtowerError


class Server:
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self.url = f"{http.base_url}v1"
        self._http = http

    async def is_ready(self) -> bool:
        try:
            return (await self._http.get("health")).is_success
        except httpx2.TransportError:
            return False

    async def tokens_when_idle(self) -> tuple[int, int]:
        """All that it has read, and all that it has written."""
        while True:
            lines = (await self._http.get("metrics")).text.splitlines()
            pairs = (line.removeprefix("llamacpp:").split() for line in lines if line[:1] != "#")
            counters = {name: int(value) for name, value in pairs if value.isdigit()}
            if not counters["requests_processing"]:
                return counters["prompt_tokens_total"], counters["tokens_predicted_total"]
            await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def serve(program: Path, model: Path, log: Path, *flags: str) -> AsyncIterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *(program, "--model", model, "--host", "127.0.0.1", "--port", str(port)),
            *("--threads", "1", "--temp", "0", "--metrics", *flags),
            stdout=output,
            stderr=output,
        )
    try:
        url = f"http://127.0.0.1:{port}/"
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None) as http:
            server = Server(http)
            while not await server.is_ready():
                if process.returncode is not None:
                    raise SandtowerError(f"{program} did not start: {_last_line(log)}")
                await asyncio.sleep(0.1)
            yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]
