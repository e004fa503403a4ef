"""How fast a sandbox downloads through a real supervisor, and what that does to its memory.

Run it with `python benchmarks/download.py`.
"""

import asyncio
import json
import subprocess
import tempfile
from pathlib import Path

from sandtower.client.connection import Connection
from sandtower.core import commands as cmd
from sandtower.core.spec import ApprovalSpec, Budget, Credentials, ModelSpec, NetworkSpec, TaskSpec
from sandtower.demo.endpoint import ChatServer, Exchange
from sandtower.settings.home import Home

MEGABYTE = 10**6
MEGABYTES = 1000

DOWNLOAD = """
import http.client, os, time
connection = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
if {tunnel}:
    connection.set_tunnel("127.0.0.1", {port})
began, size = time.perf_counter(), 0
connection.request("GET", "http://127.0.0.1:{port}/{megabytes}")
response = connection.getresponse()
while data := response.read(1 << 20):
    size += len(data)
assert size == {megabytes} * 10**6, size
print({megabytes} / (time.perf_counter() - began))
"""


async def measure() -> dict[str, float]:
    server = await asyncio.start_server(_serve_zeros, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    model = ChatServer(_echo_once)
    try:
        with tempfile.TemporaryDirectory() as folder:
            async with await Connection.open(Home.at(Path(folder))) as connection:
                try:
                    return await _compare(connection, model.url, port)
                finally:
                    await connection.call(cmd.Shutdown(mode="force"))
                    await connection.closed()
    finally:
        model.close()
        server.close()


async def _compare(connection: Connection, model_url: str, port: int) -> dict[str, float]:
    memory: list[float] = []

    async def download(megabytes: int, tunnel: bool) -> float:
        code = DOWNLOAD.format(port=port, megabytes=megabytes, tunnel=tunnel)
        spec = TaskSpec(
            prompt=f"```python{code}```",
            model=ModelSpec(base_url=model_url),
            network=NetworkSpec(mode="allowlist", allow=(f"127.0.0.1:{port}",)),
            approval=ApprovalSpec(mode="auto"),
            budget=Budget(block_timeout=600),
        )
        (task,) = (await connection.call(cmd.Submit(specs=[spec], credentials=Credentials()))).tasks
        while not task.ended:
            await asyncio.sleep(0.25)
            (task,) = await connection.call(cmd.ListTasks(select=cmd.Selection(tasks=(task.id,))))
            memory.append(await asyncio.to_thread(_resident, connection.supervisor.pid))
        blocks = (await connection.call(cmd.GetBlocks(tasks=(task.id,))))[task.id]
        if [block.outcome for block in blocks] != ["ok"]:
            raise RuntimeError(f"The download failed: {task.error or blocks}")
        return round(float(blocks[0].output), 1)

    await download(1, tunnel=False)  # loads everything that a task needs
    del memory[:-1]
    return {
        "megabytes": MEGABYTES,
        "http_mb_per_s": await download(MEGABYTES, tunnel=False),
        "connect_mb_per_s": await download(MEGABYTES, tunnel=True),
        "memory_before_mb": memory[0],
        "memory_peak_mb": max(memory),
        "memory_after_mb": memory[-1],
    }


def _resident(pid: int) -> float:
    kibibytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
    return round(kibibytes * 1024 / MEGABYTE, 1)


def _echo_once(exchange: Exchange) -> None:
    """The model: it replies with the prompt, which holds the code, and then is done."""
    messages = exchange.body["messages"]
    replied = any(message["role"] == "assistant" for message in messages)
    exchange.reply("Done." if replied else messages[-1]["content"])


async def _serve_zeros(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
    megabytes, chunk = int(path.rpartition(b"/")[2]), bytes(MEGABYTE)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (megabytes * MEGABYTE))
    for _ in range(megabytes):
        writer.write(chunk)
        await writer.drain()
    writer.close()


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure()), indent=2))
