"""The porter's ends of the two spawners."""

from __future__ import annotations

import _socket as socket
import _thread
import itertools
import os
import struct

from sandtower.sandbox.backends.kubernetes.guest import broker, mail
from sandtower.sandbox.backends.kubernetes.guest.errand import Errand
from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import CODE_CGROUP, MARKED_GROUP, TALLY

_KILLED = 137


class Dispatcher:
    """Passes orders to one spawner, and its answers to their errands."""

    def __init__(self, spawner: socket.socket | None) -> None:
        self.spawner = spawner
        self._errands: dict[int, Errand] = {}  # by ticket
        self._tickets = itertools.count(1)
        self._unsent: list[tuple[int, str, object]] = []

    def order(self, errand: Errand | None, name: str, arguments: object = ()) -> None:
        ticket = next(self._tickets)
        if errand:
            self._errands[ticket] = errand
        self._unsent.append((ticket, name, arguments))
        self._send()

    def hear(self) -> bool:
        """False if the spawner has gone, and its processes with it."""
        assert self.spawner
        answer, descriptors = mail.collect(self.spawner)
        if answer is None:
            self.spawner.close()
            self.spawner = None
            for ticket in self._errands.keys() - {order[0] for order in self._unsent}:
                self._errands.pop(ticket).end(_KILLED)
            return False
        ticket, exit_code, complaint = answer
        if exit_code is not None:
            if errand := self._errands.pop(ticket, None):
                errand.end(exit_code, complaint)
        elif self._errands[ticket].closed:
            mail.close_all(descriptors)
        else:
            self._errands[ticket].begin(descriptors)
        return True

    def _send(self) -> None:
        while self.spawner and self._unsent:
            try:
                mail.post(self.spawner, self._unsent[0])
            except (BlockingIOError, ConnectionError):
                return
            del self._unsent[0]


class CodeDispatcher(Dispatcher):
    """The one for the code's container, which comes back empty whenever its spawner has died."""

    def __init__(self) -> None:
        super().__init__(None)
        self._cgroup: int | None = None
        self._walls: dict[str, bool] | None = None  # the first spawner's, which were surveyed
        self._limit = 0
        self._oom_restarts = 0
        self._node_oom_kills = (_oom_kills(),) * 2  # at the last two ticks
        self._tally = os.open(TALLY, os.O_WRONLY | os.O_CREAT, 0o600)

    def order(self, errand: Errand | None, name: str, arguments: object = ()) -> None:
        if name == "limit" and isinstance(arguments, tuple):
            self._limit = arguments[0]
            self._write_tally()
        super().order(errand, name, arguments)

    def tick(self) -> None:
        self._node_oom_kills = self._node_oom_kills[1], _oom_kills()
        if self.spawner and not self._unsent:
            self.order(None, "wake")  # any message continues a spawner that the code has stopped
        self._send()

    def admit(self, caller: socket.socket) -> None:
        """Take a new spawner. The caller may be any process of the code's user."""
        if self.spawner or not _is_new_spawner(caller):
            caller.close()
            return
        walls, descriptors = mail.collect(caller)
        self._walls = self._walls or walls
        # One that went without a wall, as for want of memory, ends and is started again.
        if walls is None or walls != self._walls:
            mail.close_all(descriptors)
            caller.close()
            return
        self._show_cgroup(descriptors[0])
        for listener in descriptors[1:]:
            _thread.start_new_thread(broker.serve, (listener,))
        caller.setblocking(False)
        self.spawner = caller
        if self._limit:
            self._unsent.insert(0, (0, "limit", (self._limit,)))
        self._send()

    def hear(self) -> bool:
        if super().hear():
            return True
        # On cgroup v2 the kernel kills the whole container, whose own counter goes with it.
        self._oom_restarts += _oom_kills() != self._node_oom_kills[0]
        self._write_tally()
        return False

    def _show_cgroup(self, folder: int) -> None:
        os.symlink(f"/proc/{os.getpid()}/fd/{folder}", CODE_CGROUP + ".new")
        os.rename(CODE_CGROUP + ".new", CODE_CGROUP)
        if self._cgroup is not None:
            os.close(self._cgroup)
        self._cgroup = folder

    def _write_tally(self) -> None:
        lines = f"oom_restarts {self._oom_restarts:<12}\npids_limit {self._limit:<12}\n"
        os.pwrite(self._tally, lines.encode(), 0)


def _is_new_spawner(caller: socket.socket) -> bool:
    """Whether the runtime started the caller, and no other process of its user is alive."""
    pid, user, _ = struct.unpack(
        "iII", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    if proc.field(proc.status(pid), "PPid") != "0" or proc.group(pid) != MARKED_GROUP:
        return False
    return list(proc.of_user(user)) == [pid]


def _oom_kills() -> str:
    """On the whole node."""
    return proc.read("/proc/vmstat").partition("\noom_kill ")[2].partition("\n")[0]
