"""An in-memory container. Each of its calls passes through the gate of the same name."""

import asyncio
import io
import itertools
import tarfile
import time

from sandtower.core.errors import SandboxKilled, SandboxLost
from sandtower.core.racing import Background
from sandtower.core.readings import Check, Receipt
from sandtower.core.units import MIB, format_size
from sandtower.sandbox.api import CODE_USER, Paused
from sandtower.sandbox.runtime import users
from tests.support.memory.guests import Keeper, OperatorShell, Relay, Scanner, Warden


class PlainContainer:
    """One with none of the optional abilities."""

    def __init__(self, backend, name, spec, image, task, owner):
        self.name, self.spec, self.task, self.owner = name, spec, task, owner
        self.created = time.time()
        self.files, self.scripts, self.processes = {}, {}, {}
        self.memory_in_use = MIB
        self.next_pid = itertools.count(1).__next__
        self.thawed = asyncio.Event()
        self.thawed.set()
        self.background = Background()
        self.gates = backend.gates
        self._backend = backend
        self._image = image
        self._killed = False
        self.lifeline = Keeper(self, users.KEEPER)

    @property
    def reading_period(self):
        runs_block = any(process.parent for process in self.processes.values())
        return self._backend.busy_period if runs_block else self._backend.idle_period

    def vanish(self, killed=False):
        """As when the lifeline breaks, or with `killed` when somebody removes it."""
        if self._backend.containers.pop(self.name, None):
            self._killed = killed
            self._closing = asyncio.ensure_future(self.background.close())

    async def spawn(self, argv, role):
        await self._start_process(f"spawn {role.name}")
        return {"service": Relay, "scanner": Scanner, "block": Warden}[role.name](self, role)

    async def spawn_shell(self, argv, role, environment, terminal):
        await self._start_process("spawn shell")
        return OperatorShell(self, role, environment)

    async def put_archive(self, tar):
        await self._call("put_archive")
        with tarfile.open(fileobj=io.BytesIO(await asyncio.to_thread(b"".join, tar))) as archive:
            self.files |= {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}

    async def read_archive(self, consume):
        await self._call("read_archive")
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            for path, content in self.files.items():
                member = tarfile.TarInfo(f"workspace/{path}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return await asyncio.to_thread(consume, io.BytesIO(data.getvalue()))

    async def read_back(self, spec, inside):
        await self._call("read_back")
        meant, found = _settings(spec), _settings(self.spec)
        checks = [
            Check(setting=name, expected=value, found=found[name], ok=value == found[name])
            for name, value in meant.items()
        ]
        image = self._image
        return Receipt(image=image.reference, digest=image.digest, runtime="none", checks=checks)

    async def lost(self):
        await self._backend.ping()
        if self._killed:
            return SandboxKilled("The sandbox was stopped or removed from outside.")
        return SandboxLost("The container has gone.")

    async def remove(self):
        await self._backend.gates.pass_through("remove")
        self.vanish(killed=True)
        await self.background.close()

    async def _start_process(self, call):
        await self._call(call)
        if not self.thawed.is_set():
            raise Paused

    async def _call(self, name):
        await self._backend.call(name)
        if self.name not in self._backend.containers:
            raise SandboxLost("The container has gone.")


class AbleContainer(PlainContainer):
    async def set_frozen(self, frozen):
        await self._call("pause" if frozen else "unpause")
        if frozen:
            self.thawed.clear()
        else:
            self.thawed.set()

    async def is_frozen(self):
        await self._call("is_frozen")
        return not self.thawed.is_set()

    async def resize(self, spec):
        await self._call("resize")
        self.spec = spec


def _settings(spec):
    limits = {"memory": format_size(spec.memory), "cpus": f"{spec.cpus:g}", "pids": str(spec.pids)}
    walls = {"network": "none", "root file system": "read-only", "capabilities": "none"}
    return {"user": str(CODE_USER), **walls, **limits}
