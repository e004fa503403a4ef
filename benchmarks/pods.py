"""What whole tasks cost on a real cluster, beside the same pods through the bare API."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import NamedTuple

from benchmarks.bare_pods import bare_pods
from benchmarks.cluster_rig import left_after, on_a_cluster
from benchmarks.rig import Row, cpu_seconds, machine_cpu_seconds, ratio_row, rig, seconds
from sandtower.core.cluster import ClusterSettings
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.images.recipe import own_recipe
from tools.cluster.namespaces import Namespace
from tools.cluster.running import Cluster

PODS = int(os.environ.get("PODS", "30"))
ROUNDS = int(os.environ.get("ROUNDS", "3"))
SLEEPER = "import time; time.sleep(5)"
_PATIENCE = 300.0
_REST_SECONDS = 5.0  # in which a kubelet unmounts the volumes of pods that have stopped


class Cost(NamedTuple):
    """Seconds. The machine's CPU is counted until the nodes have rested."""

    until_deleted: float
    until_stopped: float
    cpu: float


async def pods() -> list[Row]:
    plan = PodPlan(SandboxSpec(), own_recipe().tag, "bare", {}, ClusterSettings(), pulls=False)
    with on_a_cluster() as (cluster, namespace):
        async with rig() as tower, bare_pods(namespace.kubeconfig, namespace.name) as baseline:

            async def whole_tasks() -> None:
                await tower.run([tower.spec(SLEEPER)] * PODS)

            async def bare() -> None:
                await baseline.run(plan, SLEEPER, PODS)

            await _cost(lambda: baseline.run(plan, "pass", 1), cluster, namespace)  # to warm up
            costs: dict[object, list[Cost]] = {whole_tasks: [], bare: []}
            cpu_before = cpu_seconds(tower.pid)
            for number in range(ROUNDS):
                for way in (bare, whole_tasks) if number % 2 else (whole_tasks, bare):
                    costs[way].append(await _cost(way, cluster, namespace))
            supervisor = (cpu_seconds(tower.pid) - cpu_before) / (ROUNDS * PODS)
    ours, theirs = (Cost(*map(median, zip(*runs, strict=True))) for runs in costs.values())
    work = f"{PODS} tasks at once on a cluster, each sleeping 5 s"
    stopped = "  until the nodes have stopped their containers"
    return [
        ratio_row(work, ours.until_deleted, theirs.until_deleted, "bare", 1.25),
        ratio_row(stopped, ours.until_stopped, theirs.until_stopped, "bare", None),
        ratio_row("  the machine's CPU, a pod", ours.cpu / PODS, theirs.cpu / PODS, "bare", None),
        Row("  of that, the supervisor", seconds(supervisor)),
    ]


async def _cost(way: Callable[[], Awaitable[None]], cluster: Cluster, namespace: Namespace) -> Cost:
    """Returns when the nodes are at rest, so that no run pays for the one before it."""

    def on_the_nodes() -> list[str]:
        return [
            pod["metadata"]["name"]
            for node in cluster.nodes
            for pod in cluster.api.get(f"/api/v1/nodes/{node}/proxy/runningpods/")["items"] or []
            if pod["metadata"]["namespace"] == namespace.name
        ]

    began, cpu_before = time.perf_counter(), machine_cpu_seconds()
    await way()
    moments = []
    for look in (namespace.objects, on_the_nodes):
        if left := await left_after(_PATIENCE, look):
            raise RuntimeError(f"These did not go: {', '.join(left)}")
        moments.append(time.perf_counter() - began)
    await asyncio.sleep(_REST_SECONDS)
    return Cost(*moments, machine_cpu_seconds() - cpu_before)
