"""The cluster's processes. All live below one first process, in a network with no way out.

What is known of them is in the cluster's folder, so any process can start and stop them.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from tools.cluster.programs import ENVIRONMENT, ClusterError, program

T = TypeVar("T")
Command = Sequence[str | Path]

_PATIENCE = 180
_FIRST = "init"
# /proc is still the machine's here, so it gives the id that the process has on the machine.
_RECORD_SELF = ["sh", "-c", 'read -r stat </proc/self/stat; echo "$stat" >"$0.pid"; exec "$@"']


def wait_for(condition: Callable[[], T], what: str) -> T:
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise ClusterError(f"Gave up waiting for {what}.")
        time.sleep(0.05)
    return value


def run(command: Command, input: str | None = None) -> str:
    done = subprocess.run(
        command, input=input or "", env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise ClusterError(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip()}")
    return done.stdout


class Processes:
    """Starts and kills processes by name. Each has NAME.pid and NAME.log in the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def open(self, lifeline: int | None) -> None:
        """Makes the namespaces. They end when the other end of the pipe `lifeline` closes."""
        unshare = ["setsid", "--fork", "unshare", "--net", "--ipc", "--pid", "--fork"]
        job = ["-P"] if lifeline is None else ["--", "cat"]
        self._spawn(_FIRST, unshare, [program("catatonit"), *job], lifeline)

    def close(self) -> None:
        """The kernel ends all the others with the first, and their mounts and links with them."""
        self.kill(_FIRST)

    def start(
        self, name: str, command: Command, *, wrapper: Command = (), stdin: int | None = None
    ) -> None:
        self._spawn(name, [*self._enter(), "setsid", "--fork", *wrapper], command, stdin)

    def run(self, *command: str | Path, input: str | None = None) -> str:
        return run([*self._enter(), *command], input)

    def pid(self, name: str) -> int | None:
        """None if it has ended, even if another process has its id by now."""
        with contextlib.suppress(OSError, IndexError):
            recorded = (self.folder / f"{name}.pid").read_text()
            pid = int(recorded.split()[0])
            if _start_time(Path(f"/proc/{pid}/stat").read_text()) == _start_time(recorded):
                return pid
        return None

    def kill(self, name: str) -> None:
        if pid := self.pid(name):
            kill(pid)

    def require(self, *names: str) -> None:
        for name in names:
            if not self.pid(name):
                log = (self.folder / f"{name}.log").read_text(errors="replace")
                raise ClusterError(f"The cluster's {name} has ended:\n{log[-3000:]}")

    def _enter(self) -> list[str]:
        if not (first := self.pid(_FIRST)):
            raise ClusterError(f"No cluster runs in {self.folder}.")
        return ["nsenter", f"--target={first}", "--net", "--ipc", "--pid"]

    def _spawn(self, name: str, launcher: Command, command: Command, stdin: int | None) -> None:
        record = self.folder / f"{name}.pid"
        record.write_text("")
        with (self.folder / f"{name}.log").open("a") as log:
            subprocess.run(
                [*launcher, *_RECORD_SELF, name, *command],
                cwd=self.folder,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                stdout=log,
                stderr=log,
                check=True,
            )
        with contextlib.suppress(ClusterError):  # its log says more
            wait_for(record.read_text, name)
        self.require(name)


def kill(pid: int) -> None:
    """Returns once the process has ended."""
    with contextlib.suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid), "rb") as process:
        signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
        ended = select.poll()
        ended.register(process, select.POLLIN)
        if not ended.poll(_PATIENCE * 1000):
            raise ClusterError(f"Process {pid} was killed, but does not end.")


def _start_time(stat: str) -> str:
    return stat.rpartition(")")[2].split()[19]
