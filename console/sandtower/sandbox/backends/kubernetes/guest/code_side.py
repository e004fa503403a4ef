"""The main process of the code's container, from which every process of the code's user descends.

It raises the walls before it starts any. If it dies, the container is emptied and starts again.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import fcntl
import os
import resource
import time

from sandtower.sandbox.backends.kubernetes.guest import mail, walls
from sandtower.sandbox.backends.kubernetes.guest.names import SPAWNER_SOCKET
from sandtower.sandbox.backends.kubernetes.guest.spawner import Spawner
from sandtower.sandbox.guest import proc

_ENDING_SECONDS = 10.0


class CodeProcesses:
    """Acts on all of them at once. No other pod has this user, and a signal to all spares us."""

    def __init__(self) -> None:
        self.rules = walls.domain_rules()
        self._most = resource.getrlimit(resource.RLIMIT_NPROC)
        self._stopped: set[int] = set()  # those that were so before a pause

    def prepare(self, group: int) -> None:
        resource.setrlimit(resource.RLIMIT_NPROC, self._most)
        walls.enclose(group, self.rules)

    def limit(self, processes: int) -> None:
        hard = self._most[1]
        self._most = (processes if hard < 0 else min(processes, hard)), hard
        for pid in proc.kin():
            try:
                resource.prlimit(pid, resource.RLIMIT_NPROC, self._most)
            except OSError:
                continue

    def freeze(self) -> None:
        self._stopped = {pid for pid, state in proc.kin().items() if state == "T"}
        proc.signal_all([-1], signal.SIGSTOP)

    def thaw(self) -> None:
        # Children first, or a shell would see its job stopped, and put it in the background.
        proc.signal_all([pid for pid in proc.kin() if pid not in self._stopped], signal.SIGCONT)

    def clear(self) -> None:
        deadline = time.monotonic() + _ENDING_SECONDS
        proc.signal_all([-1], signal.SIGKILL)
        while proc.kin():
            if time.monotonic() > deadline:
                raise OSError("the task's processes do not end")
            time.sleep(0.005)


def _wake_on_mail(porter: socket.socket) -> None:
    """The code can stop this process, and no other user can continue it. But the kernel can."""
    fcntl.fcntl(porter, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(porter, fcntl.F_SETSIG, signal.SIGCONT)
    fcntl.fcntl(porter, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    proc.write_own("comm", "sandtower")
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    listener = walls.close_network()
    porter, processes = mail.mailbox(), CodeProcesses()
    while porter.connect_ex(SPAWNER_SOCKET):
        time.sleep(0.01)
    _wake_on_mail(porter)
    gifts = [os.open("/sys/fs/cgroup", os.O_PATH), *([] if listener is None else [listener])]
    mail.post(
        porter, {"broker": listener is not None, "domains": processes.rules is not None}, gifts
    )
    mail.close_all(gifts)
    orders = {name: getattr(processes, name) for name in ("limit", "freeze", "thaw", "clear")}
    try:
        Spawner(porter, processes.prepare).serve(orders)
    finally:
        proc.signal_all([-1], signal.SIGKILL)
