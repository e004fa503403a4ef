"""The processes of an in-memory container. Each answers as its program in `guest` does."""

import ast
import asyncio
import hashlib
import json
import time
from pathlib import PurePosixPath

from sandtower.core.errors import SandboxLost
from sandtower.egress import frames
from sandtower.sandbox.api import DISKS, ShellOutput
from sandtower.sandbox.guest.layout import CELL_END, NEWS, OUTPUT, REPLY
from tests.support.memory.sh import Sh


class Process:
    """A row of the container's process table. Its `work` runs until it ends or is killed."""

    def __init__(self, container, role, command, parent=0):
        self.container, self.role, self.command, self.parent = container, role, command, parent
        self.pid = container.next_pid()

    def start(self, work):
        self.container.processes[self.pid] = self
        self.running = self.container.background.start(work)
        self.running.add_done_callback(lambda _: self.ended())
        return self

    def ended(self):
        self.container.processes.pop(self.pid, None)

    def kill(self):
        self.container.processes.pop(self.pid, None)
        self.running.cancel()

    def entry(self):
        ids = {"pid": self.pid, "parent": self.parent, "user": self.role.user}
        figures = {"state": "S", "memory": 1 << 20, "cpu_seconds": 0}
        return {**ids, **figures, "group": self.role.group, "command": f"{self.command}\0"}


class Guest(Process):
    """A process whose stdin and stdout are a channel. It first reads a program, and ignores it."""

    complaint = b""

    def __init__(self, container, role):
        super().__init__(container, role, f"sandtower-{role.name}")
        self._stdin, self._stdout = asyncio.StreamReader(1 << 26), asyncio.StreamReader()
        self._open = True
        self.start(self._main())

    async def read(self):
        return await self._stdout.read(1 << 16)

    def send(self, data):
        if self._open:
            self._stdin.feed_data(data)

    async def write(self, data):
        self.send(data)

    def close(self):
        self.kill()

    def ended(self):
        super().ended()
        self._open = False
        self._stdout.feed_eof()

    def print(self, data):
        if self._open:
            self._stdout.feed_data(data)

    def tell(self, kind, value):
        payload = value if kind == OUTPUT else json.dumps(value).encode()
        self.print(bytes((kind, 0, 0, 0)) + len(payload).to_bytes(4, "big") + payload)

    async def _main(self):
        await self._stdin.readexactly(int(await self._stdin.readexactly(9)))
        await self.serve()

    async def serve(self):
        while line := await self._stdin.readline():
            await self.container.thawed.wait()
            name, arguments = ast.literal_eval(line.decode())
            await self.before(name)
            self.tell(REPLY, {"value": getattr(self, f"on_{name}")(*arguments)})

    async def before(self, request):
        pass


class Keeper(Guest):
    async def serve(self):
        self.container.background.start(self._tell_readings())
        await super().serve()

    def ended(self):
        super().ended()
        self.container.vanish()

    async def _tell_readings(self):
        while await self.container.thawed.wait():
            self.tell(NEWS, self.on_reading())
            await asyncio.sleep(self.container.reading_period)

    def on_facts(self, paths=()):
        size, used = self.container.spec.workspace, sum(map(len, self.container.files.values()))
        disk = {"size": size, "free": size - used, "inodes": 0, "free_inodes": 0}
        return {"files": {}, "disks": dict.fromkeys(DISKS, disk)}

    def on_reading(self):
        files = {"/sys/fs/cgroup/memory.current": str(self.container.memory_in_use)}
        return {**self.on_facts(), "files": files, "at": time.monotonic()}

    def on_store(self, files):
        self.container.scripts |= files

    def on_begin(self, group, script, source):
        self.container.scripts[script] = source
        return self.on_reading()

    def on_after(self, group, spared):
        left = [p for p in self.container.processes.values() if p.role.group == group]
        return {**self.on_reading(), "survivors": ["S" for p in left if p.pid not in spared]}

    def on_is_empty(self, folder):
        return not self.container.files

    def on_processes(self):
        return [process.entry() for process in self.container.processes.values()]


class Warden(Guest):
    def on_hello(self):
        return {"pid": self.pid, "status": ""}

    def on_warm(self, script, folder, environment):
        pass

    def on_start(self, script, folder, environment, kept):
        sh = Sh(self.container, self.role, environment, lambda data, _: self.tell(OUTPUT, data))
        block = Process(self.container, self.role, f"sh\0{script}", parent=self.pid)
        block.start(sh.run(self.container.scripts[script]))
        block.running.add_done_callback(
            lambda done: self.tell(NEWS, 137 if done.cancelled() else sh.status)
        )

    def on_open_kernel(self, script, folder, environment):
        self.kernel = Process(self.container, self.role, f"python\0{script}", parent=self.pid)
        return self.kernel.start(asyncio.Event().wait()).pid

    def on_is_alive(self):
        return self.kernel.pid in self.container.processes

    def on_cell(self, script, environment, kept):
        """Its cells are shell too, and share nothing."""
        sh = Sh(self.container, self.role, environment, lambda data, _: self.tell(OUTPUT, data))
        self.cell = self.container.background.start(sh.run(self.container.scripts[script]))
        self.cell.add_done_callback(
            lambda _: self.tell(CELL_END, {"exit_code": sh.status, "parsed": True})
        )
        return self.on_end_cell()

    def on_interrupt(self):
        self.cell.cancel()

    def on_end_cell(self):
        return [self.pid, self.kernel.pid]

    def on_stop(self):
        for process in list(self.container.processes.values()):
            if process.role.group == self.role.group and process is not self:
                process.kill()

    def on_stacks(self):
        return {"dumps": {}, "sources": {}}

    def on_waits(self):
        return {}

    def on_signal(self, pid, name):
        self.container.processes[pid].kill()


class Scanner(Guest):
    """Its requests pass through the gates `scan begin`, `scan read` and so on."""

    def __init__(self, container, role):
        super().__init__(container, role)
        self._reported, self._changes = {}, []

    async def before(self, request):
        await self.container.gates.pass_through(f"scan {request}")

    def on_begin(self, again, largest, thorough):
        now = {}
        for path, data in self.container.files.items():
            for folder in PurePosixPath(path).parents[:-1]:
                now[str(folder)] = ("folder", 0o755, 0, 0, 0, "")
            kind = "large" if len(data) > largest else "file"
            now[path] = (kind, 0o644, 0, len(data), 0, hashlib.sha256(data).hexdigest())
        before = self._reported | {path.decode(): None for path in again}
        gone = dict.fromkeys(before.keys() - now.keys(), ("gone", 0, 0, 0, 0, ""))
        self._changes = [(p, *now) for p, now in (now | gone).items() if before.get(p) != now]
        self._reported = now

    def on_page(self):
        changes = [(path.encode().decode("latin-1"), *rest) for path, *rest in self._changes]
        return {"changes": changes, "last": True}

    def on_read(self, spans):
        files = self.container.files
        pieces = (files.get(p.decode(), b"")[at : at + n].ljust(n, b"\0") for p, at, n in spans)
        self.tell(OUTPUT, b"".join(pieces))

    def on_finish(self):
        pass

    def on_end_others(self):
        for process in list(self.container.processes.values()):
            if process.role.user == self.role.user and process is not self:
                process.kill()


class Relay(Guest):
    """Ready at once, and no connection ever comes."""

    async def serve(self):
        self.print(frames.encode(frames.READY, 0, 3128))
        await self._stdin.read()


class OperatorShell(Process):
    def __init__(self, container, role, environment):
        super().__init__(container, role, "sh")
        self._stdin, self._outputs = asyncio.StreamReader(), asyncio.Queue()
        self._sh, self._closed = Sh(container, role, environment, self._print), False
        self.start(self._main())

    async def _main(self):
        while (line := await self._stdin.readline()) and await self._sh.run(line.decode()):
            pass

    def _print(self, data, is_error):
        self._outputs.put_nowait([ShellOutput(data, is_error)])

    def ended(self):
        super().ended()
        self._outputs.put_nowait([])

    async def read(self):
        return await self._outputs.get()

    async def write(self, data):
        self._stdin.feed_data(data)

    async def end_input(self):
        self._stdin.feed_eof()

    async def resize(self, size):
        pass

    async def exit_status(self):
        if self._closed:
            raise SandboxLost("The shell was closed.")
        return self._sh.status

    def close(self):
        self._closed = True
        self.kill()
