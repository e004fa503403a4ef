"""How fast a sandbox downloads through a real supervisor, and what that does to its memory."""

import asyncio

from benchmarks.rig import Footprint, Rig, Row, rig
from sandtower.core.spec import Budget, NetworkSpec
from sandtower.protocol import commands as cmd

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


async def download() -> list[Row]:
    async with await asyncio.start_server(_serve_zeros, "127.0.0.1", 0) as server, rig() as tower:
        port = server.sockets[0].getsockname()[1]
        await _fetch(tower, port, 1, tunnel=False)  # loads the proxy
        memory = [Footprint.of(tower.pid).megabytes]
        rows = []
        for name, tunnel in (("HTTP", False), ("CONNECT", True)):
            fetching = asyncio.create_task(_fetch(tower, port, MEGABYTES, tunnel))
            while not (await asyncio.wait([fetching], timeout=0.1))[0]:
                memory.append(Footprint.of(tower.pid).megabytes)
            speed = fetching.result()
            rows.append(
                Row(f"a 1 GB download, {name}", f"{speed:.0f} MB/s", "50 MB/s", speed >= 50)
            )
    figure = f"{memory[0]:.0f} MB before, {max(memory):.0f} MB at most"
    return [*rows, Row("  the supervisor meanwhile", figure, "flat", max(memory) < 1.1 * memory[0])]


async def _fetch(tower: Rig, port: int, megabytes: int, tunnel: bool) -> float:
    spec = tower.spec(
        DOWNLOAD.format(port=port, megabytes=megabytes, tunnel=tunnel),
        network=NetworkSpec(mode="allowlist", allow=(f"127.0.0.1:{port}",)),
        budget=Budget(block_timeout=600),
    )
    (task,) = await tower.run([spec])
    (block,) = (await tower.connection.call(cmd.GetBlocks(tasks=(task.id,))))[task.id]
    return float(block.output)


async def _serve_zeros(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
    megabytes, chunk = int(path.rpartition(b"/")[2]), bytes(MEGABYTE)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (megabytes * MEGABYTE))
    for _ in range(megabytes):
        writer.write(chunk)
        await writer.drain()
    writer.close()
