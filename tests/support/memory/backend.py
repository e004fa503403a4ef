"""The in-memory back end. This module is its entry point."""

import contextlib
import itertools
import json
from dataclasses import dataclass

from sandtower.core.errors import BackendUnavailable, UsageError
from sandtower.core.findings import ok
from sandtower.core.readings import BackendInfo, Image
from sandtower.core.units import GIB
from sandtower.sandbox.api import Remnant, Target
from tests.support.memory.container import AbleContainer, PlainContainer
from tests.support.memory.gates import Gates

_TARGET = Target(backend="memory", address="memory", identity="memory", local=True)
_installed = []


def locate(environ, settings=None):
    return _TARGET


def has_built_image(cache):
    return True


async def connect(target, cache):
    return _installed[-1]


@contextlib.contextmanager
def installed(backend):
    """Whoever connects in this process meanwhile gets `backend`."""
    _installed.append(backend)
    try:
        yield backend
    finally:
        _installed.pop()


@dataclass(frozen=True, kw_only=True)
class MemoryRemnant(Remnant):
    container: PlainContainer

    async def usage(self):
        return 0.0, self.container.memory_in_use

    async def describe(self):
        return json.dumps({"name": self.name})

    async def capacity(self):
        return self.container.spec.workspace, None

    async def read_archive(self, consume):
        return await self.container.read_archive(consume)

    async def kill(self):
        await self.container.remove()


class MemoryBackend:
    target = _TARGET

    def __init__(self, able=True):
        """One that is not `able` can neither pause nor resize."""
        abilities = ("pause", "resize") if able else ()
        self.info = BackendInfo(id="m", version="1.0", cpus=8, memory=GIB, abilities=abilities)
        self.gates = Gates()
        self.containers = {}
        self.answers = True
        self.busy_period = self.idle_period = 0.2  # seconds between a keeper's readings
        self._kind = AbleContainer if able else PlainContainer
        self._numbers = itertools.count(1)

    def container_of(self, task):
        return next((c for c in self.containers.values() if c.task == task), None)

    def go_away(self):
        """Until `answers` is set again. No container survives it."""
        self.answers = False
        for container in list(self.containers.values()):
            container.vanish()

    async def call(self, name):
        await self.gates.pass_through(name)
        if not self.answers:
            raise BackendUnavailable("The in-memory back end does not answer.")

    def validate(self, spec):
        if spec.runtime:
            raise UsageError(f"The in-memory back end has no runtime {spec.runtime!r}.")

    async def ping(self):
        await self.call("ping")

    async def image(self, name, progress, environ=None):
        await self.call("image")
        return Image(
            reference=name or "memory", digest="sha256:0", python="3.12.0", packages=("ipython 9",)
        )

    async def find_image(self, name):
        return None if name else await self.image(None, print)

    async def build_image(self, packages, rebuild, progress):
        return await self.image(None, progress)

    async def image_variables(self, image):
        return {"PATH"}

    async def start(self, spec, image, task, owner, limits):
        await self.call("start")
        name = f"memory-{task}-{next(self._numbers)}"
        self.containers[name] = self._kind(self, name, spec, image, task, owner)
        return self.containers[name]

    async def leftovers(self, id=None):
        await self.call("leftovers")
        return [_remnant(found) for name, found in self.containers.items() if id in (None, name)]

    async def reap(self, remnant):
        await remnant.kill()

    async def doctor(self):
        return [ok("engine", "It is all in memory.")]

    async def aclose(self):
        pass


def _remnant(container):
    return MemoryRemnant(
        container=container,
        id=container.name,
        name=container.name,
        state="running",
        alive=True,
        created=container.created,
        task=container.task,
        owner=container.owner,
        removal_command="true",
    )
