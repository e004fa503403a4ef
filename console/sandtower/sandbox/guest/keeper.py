"""The container's main process. When its stdin ends, so does the container.

It runs as a user that no block can signal, and never forks, so it works at the process limit.
"""

from __future__ import annotations

import os
import select
import time

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import NEWS, SOCKETS, STACKS_PIPE
from sandtower.sandbox.guest.wire import Requests, tell

_MOST_PROCESSES = 500
# Seconds between readings while no block's process is alive. Carrying a reading through the engine
# is most of what a waiting sandbox costs.
_IDLE_PERIOD = 3


class Keeper:
    """Answers the host's questions about the container, and stores each block's source."""

    def __init__(self, gauges: dict[str, str], disks: list[str]) -> None:
        """`gauges` has each file to read, with the key that `wanted` takes."""
        self._disks = disks
        self._scripts: dict[int, str] = {}
        self._running: int | None = None  # the group of the block
        self._cores = os.cpu_count()
        self._active_at = time.monotonic()
        # Held open: looking a path up costs more than reading these files does.
        self._gauges = {
            path: (os.open(proc.of_the_code(path), os.O_RDONLY), key)
            for path, key in gauges.items()
            if os.access(proc.of_the_code(path), os.R_OK)
        }

    def period(self) -> int:
        now = time.monotonic()
        if self._scripts:
            self._active_at = now
        return _IDLE_PERIOD if now - self._active_at > _IDLE_PERIOD else 1

    def reading(self, disks: list[str] | None = None) -> dict[str, object]:
        files = {}
        for path, (descriptor, key) in self._gauges.items():
            try:
                files[path] = wanted(_read_gauge(path, descriptor), key)
            except OSError:
                continue
        return {"at": time.monotonic(), "files": files, "disks": _measure(disks or self._disks)}

    def news(self) -> dict[str, object]:
        """The reading that is sent unasked, for a sample. That shows only the first disk."""
        news = self.reading(self._disks[:1])
        news["cores"] = self._cores
        if self._running is not None:
            news["ready"], news["rivals"] = proc.ready_threads(self._running)
        return news

    def facts(self, paths: list[str]) -> dict[str, object]:
        return {
            "files": {path: text for path in paths if (text := proc.read(proc.of_the_code(path)))},
            "disks": _measure(self._disks),
        }

    def store(self, files: dict[str, str]) -> None:
        for path, text in files.items():
            _store(path, text)

    def begin(self, group: int, script: str, source: str) -> dict[str, object]:
        if group in self._scripts:  # a kernel's earlier cell
            os.unlink(self._scripts.pop(group))
        _store(script, source)
        self._scripts[group], self._running = script, group
        return self.reading()

    def after(self, group: int, spared: list[int]) -> dict[str, object]:
        """What a block left running. Its source stays for as long as that may need it."""
        if group == self._running:
            self._running = None
        left = [state for pid, state in proc.members(group).items() if pid not in spared]
        if not left and group in self._scripts:
            os.unlink(self._scripts.pop(group))
        return {**self.reading(), "survivors": left}

    def is_empty(self, folder: str) -> bool:
        return not os.listdir(folder)

    def processes(self) -> list[dict[str, object]]:
        return [
            found for pid in proc.pids()[::-1][:_MOST_PROCESSES] if (found := proc.describe(pid))
        ]


def _read_gauge(path: str, descriptor: int) -> str:
    try:
        return os.pread(descriptor, 8192, 0).decode()
    except OSError:  # the code's container may have started again, in a new cgroup
        fresh = os.open(proc.of_the_code(path), os.O_RDONLY)
        os.dup2(fresh, descriptor)
        os.close(fresh)
        return os.pread(descriptor, 8192, 0).decode()


def _measure(paths: list[str]) -> dict[str, dict[str, int]]:
    disks = {}
    for path in paths:
        disk = os.statvfs(path)
        disks[path] = {
            "size": disk.f_blocks * disk.f_frsize,
            "free": disk.f_bavail * disk.f_frsize,
            "inodes": disk.f_files,
            "free_inodes": disk.f_favail,
            "owner": os.stat(path).st_uid,
        }
    return disks


def wanted(text: str, key: str) -> str:
    """The line whose first word is `key`, or with no key the whole text."""
    if not key:
        return text
    _, found, rest = ("\n" + text).partition("\n" + key + " ")
    return found[1:] + rest.partition("\n")[0]


def _store(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode(errors="surrogatepass"))


def main(gauges: dict[str, str], disks: list[str], files: dict[str, str]) -> None:
    proc.write_own("comm", "sandtower")
    os.umask(0o022)
    keeper = Keeper(gauges, disks)
    keeper.store(files)
    os.mkdir(SOCKETS)
    os.chmod(SOCKETS, 0o775)
    os.mkfifo(STACKS_PIPE)
    os.chmod(STACKS_PIPE, 0o666)
    requests = Requests(
        {
            name: getattr(keeper, name)
            for name in ("reading", "facts", "store", "begin", "after", "is_empty", "processes")
        }
    )
    told = 0.0
    while True:
        # On the engine's whole seconds, so that all its sandboxes share one wake-up.
        period = keeper.period()
        wait = ((told + 0.3) // period + 1) * period - time.monotonic()
        if wait <= 0:
            tell(NEWS, keeper.news())
            told = time.monotonic()
        elif select.select([0], [], [], wait)[0] and not requests.serve():
            os._exit(0)
