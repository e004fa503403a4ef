"""A simulation: the calls that pods on fake nodes cost a real API server, by its audit log."""

import asyncio
import math
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Awaitable
from typing import NamedTuple

from benchmarks.cluster_rig import on_a_cluster
from benchmarks.rig import Footprint, Row, cpu_seconds, seconds
from sandtower.sandbox.backends.kubernetes.access.server import WATCH_SECONDS
from sandtower.sandbox.backends.kubernetes.tether import RENEWAL_SECONDS
from tools.cluster.namespaces import Namespace

FAKE_PODS = int(os.environ.get("FAKE_PODS", "2000"))
HOLD_SECONDS = float(os.environ.get("HOLD_SECONDS", "60"))
_PODS_A_NODE = 100
# The calls that are made by the clock, whatever the number of pods, and the seconds between them.
_RENEWALS = {("patch", "jobs"): RENEWAL_SECONDS, ("watch", "pods"): WATCH_SECONDS}


class Phase(NamedTuple):
    """What the holder did in one stretch of time, and its memory at the end."""

    calls: Counter[tuple[str, str]]
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        kinds = ", ".join(f"{n} {verb} {what}" for (verb, what), n in self.calls.most_common())
        return f"{self.calls.total()} calls in {seconds(self.seconds)}: {kinds or 'none'}"

    @property
    def only_renews(self) -> bool:
        return all(
            kind in _RENEWALS and count <= math.ceil(self.seconds / _RENEWALS[kind])
            for kind, count in self.calls.items()
        )


async def calls() -> list[Row]:
    with (
        on_a_cluster() as (cluster, namespace),
        cluster.fake_nodes(math.ceil(FAKE_PODS / _PODS_A_NODE), _PODS_A_NODE),
    ):
        sizes = (math.ceil(FAKE_PODS / 10), FAKE_PODS)
        return [row for count in sizes for row in await _hold(namespace, count)]


async def _hold(namespace: Namespace, count: int) -> list[Row]:
    """The holder is a process of its own, because this one plays the nodes' kubelets."""
    pipe = asyncio.subprocess.PIPE
    holder = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks.pod_holder", str(count), stdin=pipe, stdout=pipe
    )

    async def report() -> None:
        if not await holder.stdout.readline():
            raise RuntimeError(f"The process that holds {count} pods has ended.")

    async def step() -> None:
        holder.stdin.write(b"\n")
        await report()

    async def measure(work: Awaitable[None]) -> Phase:
        nonlocal counted
        began, cpu = time.perf_counter(), cpu_seconds(holder.pid)
        await work
        before, counted = counted, namespace.api_calls()
        taken, cpu = time.perf_counter() - began, cpu_seconds(holder.pid) - cpu
        return Phase(counted - before, taken, cpu, Footprint.of(holder.pid).megabytes)

    try:
        await report()
        counted, empty = namespace.api_calls(), Footprint.of(holder.pid).megabytes
        starting = await measure(step())
        held = await measure(asyncio.sleep(HOLD_SECONDS))
        going = await measure(step())
    except BaseException:
        if holder.returncode is None:
            holder.send_signal(signal.SIGINT)
        raise
    finally:
        holder.stdin.close()
        await holder.wait()
    each = (starting.calls + going.calls).total() / count
    left = namespace.objects()
    memory = f"{held.megabytes:.0f} MB, from {empty:.0f} MB with no pods"
    return [
        Row(f"{count} pods on fake nodes (a simulation), starting", str(starting)),
        Row("  held", str(held), "only renewals", held.only_renews),
        Row("  going", str(going)),
        Row("  calls to start and remove one pod", f"{each:.2f}"),
        Row("  the process that holds them", f"{memory}; {held.cpu / held.seconds:.1%} of a core"),
        Row("  pods, Jobs and Leases left", str(len(left)), "0", not left),
    ]
