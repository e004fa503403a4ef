"""A process that holds pods on fake nodes, for `calls`. It takes a step at each line of stdin."""

import asyncio
import os
import sys
from unittest import mock

from benchmarks.rig import scratch_home
from sandtower.core.cluster import ClusterSettings, Toleration
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.backends.kubernetes.pod import HeldPod
from sandtower.sandbox.images.recipe import own_recipe
from sandtower.sandbox.owner import claimed
from sandtower.sandbox.plugins import open_backend
from tools.cluster.fake_nodes import FAKE

_ON_FAKE_NODES = ClusterSettings(
    node_selector={FAKE: "true"}, tolerations=(Toleration(key=FAKE, value="true"),)
)


async def hold(count: int) -> None:
    with scratch_home() as home:
        async with open_backend(os.environ, home.cache) as backend, claimed(home.owners) as owner:

            async def start(task: str) -> HeldPod:
                image, labels = own_recipe().tag, owner.labels(task)
                plan = PodPlan(SandboxSpec(), image, task, labels, _ON_FAKE_NODES, pulls=False)
                return (await backend.starter.start(plan, _greet_nobody))[0]

            await _report_and_wait()
            pods = await asyncio.gather(*(start(f"task-{number}") for number in range(count)))
            await _report_and_wait()
            if faults := [pod.fault for pod in pods if pod.fault]:
                sys.exit(f"{len(faults)} pods were lost while they were held: {faults[0]}")
            await asyncio.gather(*(pod.remove() for pod in pods))
            await _report_and_wait()


async def _report_and_wait() -> None:
    print("done", flush=True)
    await asyncio.to_thread(sys.stdin.readline)


async def _greet_nobody(pod: HeldPod) -> None:
    """A pod on a fake node has no process that could answer."""


async def _never_connect(link: PodLink) -> None:
    await asyncio.Event().wait()


if __name__ == "__main__":
    with mock.patch.object(PodLink, "keep", _never_connect):
        asyncio.run(hold(int(sys.argv[1])))
