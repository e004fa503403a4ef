"""The soak on a cluster, where a block's witness is a server, and pods must go by themselves."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from benchmarks.cluster_rig import left_after, on_a_cluster
from benchmarks.rig import Row, scratch_home, seconds
from benchmarks.soak import Witness, soaking
from sandtower.core.spec import NetworkSpec
from sandtower.reaper.reaper import Reaper
from sandtower.sandbox.plugins import open_backend
from tools.cluster.api import Object

KILLS = int(os.environ.get("KILLS", "30"))
LONGEST_LIFE = float(os.environ.get("LONGEST_LIFE", "25"))  # seconds; a pod takes several to start
HESITATION = 0.2  # before each decision, so that kills also find tasks waiting
LONGEST_SURVIVAL = 45.0  # the tether's time, and what the cluster takes to act on it
_REPORT = """
import urllib.request
print(number := input())
urllib.request.urlopen("http://{host}/" + number)
"""


class ServerWitness:
    """A server on loopback that notes the number in each request's path."""

    def __init__(self) -> None:
        self._ran: Counter[str] = Counter()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
            self._ran[path.rpartition(b"/")[2].decode()] += 1
            writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    def at(self, port: int) -> Witness:
        host = f"127.0.0.1:{port}"
        program = _REPORT.format(host=host)
        network = NetworkSpec(mode="allowlist", allow=(host,))
        return Witness(f"tee -a ran | python -c '{program}'", {"network": network}, self._ran.copy)


class PodLives:
    """When each pod was made and when it went, as the administrator's watch tells it."""

    def __init__(self) -> None:
        self._made: dict[str, float] = {}
        self._went: dict[str, float] = {}

    def note(self, change: str, pod: Object) -> None:
        metadata = pod["metadata"]
        made = datetime.fromisoformat(metadata["creationTimestamp"])
        self._made[metadata["uid"]] = made.timestamp()
        if change == "DELETED":
            self._went[metadata["uid"]] = time.time()

    def survivals(self, kills: Sequence[float]) -> list[float]:
        """By how long pods outlived their owners. One supervisor runs at a time."""
        now, found = time.time(), []
        for pod, made in self._made.items():
            killed = next((moment for moment in kills if moment >= made), now)
            if (went := self._went.get(pod, now)) > killed:
                found.append(went - killed)
        return found


async def cluster_soak() -> list[Row]:
    witness, lives = ServerWitness(), PodLives()
    with on_a_cluster() as (cluster, namespace), scratch_home() as home:
        async with (
            await asyncio.start_server(witness.serve, "127.0.0.1", 0) as server,
            soaking(home, witness.at(server.sockets[0].getsockname()[1]), HESITATION) as run,
        ):

            async def left_after_a_sweep() -> set[str]:
                async with open_backend(os.environ, home.cache) as backend:
                    await Reaper(backend, home.rescued).sweep(home.owners)
                return set(await left_after(LONGEST_SURVIVAL, namespace.objects))

            with cluster.api.following(f"/api/v1/namespaces/{namespace.name}/pods", lives.note):
                for number in range(KILLS):
                    await run.live_and_die(LONGEST_LIFE)
                    # The next supervisor sweeps at once, which would hide a tether that fails.
                    if number % 10 == 1:
                        await left_after(2 * LONGEST_SURVIVAL, namespace.objects)
                rows = await run.finish("pods, Jobs or Leases", left_after_a_sweep)
    survivals = lives.survivals(run.kills)
    longest = max(survivals, default=0.0)
    return [
        *rows,
        Row(
            "  the longest that a pod outlived its killed owner",
            f"{seconds(longest)}, of {len(survivals)} pods",
            f"{LONGEST_SURVIVAL:g} s",
            longest <= LONGEST_SURVIVAL,
        ),
    ]
