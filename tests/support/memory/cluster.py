"""The in-memory back end as a cluster: many machines, and sandboxes that have to wait."""

import asyncio
import time

from sandtower.core.errors import SandboxLost, UsageError
from sandtower.core.readings import Holdup
from sandtower.core.units import GIB
from sandtower.sandbox.api import IMAGE_TASK
from tests.support.memory.backend import MemoryBackend
from tests.support.memory.container import AbleContainer

OVER_QUOTA = "exceeded quota: sandboxes, requested: pods=1"
NO_ROOM = "0/2 nodes are available: 2 Insufficient memory"
NO_IMAGE = "ImagePullBackOff: manifest unknown"
WEAKER = "The number of processes is limited by the node, not by --pids."
BAD_IMAGE = "example.com/missing"
LARGEST = 8 * GIB


class Pod(AbleContainer):
    evicted = None

    async def read_back(self, spec, inside):
        node = f"worker-{int(self.name.rpartition('-')[2]) % 2 + 1}"
        receipt = await super().read_back(spec, inside)
        return receipt.model_copy(update={"node": node, "weaker": (WEAKER,)})

    def evict(self, cause):
        self.evicted = cause
        self.vanish()

    async def lost(self):
        return SandboxLost(self.evicted) if self.evicted else await super().lost()


class MemoryCluster(MemoryBackend):
    def __init__(self):
        super().__init__()
        self.info = self.info.model_copy(update={"cpus": None, "memory": None})
        self.quota = 1000  # of sandboxes
        self._kind = Pod
        self._holdups = {}
        self._admitted = 0

    def holdups(self):
        return self._holdups

    def validate(self, spec):
        if spec.mounts:
            raise UsageError("A cluster cannot mount a folder of this machine.")
        if spec.cpus > 64:
            raise UsageError("No sandbox may have more than 64 CPUs.")

    async def image(self, name, progress, environ=None):
        await self._wait(IMAGE_TASK, lambda: name == BAD_IMAGE and ("image", NO_IMAGE))
        return await super().image(name, progress, environ)

    async def start(self, spec, image, task, owner, limits):
        def obstacle():
            if spec.memory > LARGEST:
                return "room", NO_ROOM
            return len(self.containers) + self._admitted >= self.quota and ("quota", OVER_QUOTA)

        await self._wait(task, obstacle)
        self._admitted += 1
        try:
            return await super().start(spec, image, task, owner, limits)
        finally:
            self._admitted -= 1

    async def _wait(self, task, obstacle):
        if not obstacle():
            return
        since = time.time()
        try:
            while found := obstacle():
                self._holdups[task] = Holdup(kind=found[0], reason=found[1], since=since)
                await asyncio.sleep(0.02)
        finally:
            self._holdups.pop(task, None)
