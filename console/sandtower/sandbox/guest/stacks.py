"""Asks a block's Python processes where they are. `sitecustomize` has taught them to answer."""

from __future__ import annotations

import os
import select
import time

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import STACKS_PIPE, STACKS_SIGNAL

_MOST_PROCESSES = 12
_LARGEST_DUMP = 40_000
_LARGEST_SOURCE = 4 << 20
_MOST_LINES = 200
_SECONDS = 3.0


def take() -> dict[str, object]:
    """Each process's dump as faulthandler wrote it, and the source lines that the dumps name."""
    pipe = os.open(STACKS_PIPE, os.O_RDWR | os.O_NONBLOCK)
    deadline = time.monotonic() + _SECONDS
    dumps = {}
    try:
        for pid in list(filter(_answers, sorted(proc.own_group())))[:_MOST_PROCESSES]:
            if time.monotonic() < deadline:
                dumps[pid] = _ask(pid, pipe)
    finally:
        os.close(pipe)
    return {"dumps": dumps, "sources": _sources("".join(dumps.values()))}


def _answers(pid: int) -> bool:
    status, waiting_in = proc.status(pid), proc.read(f"/proc/{pid}/wchan")
    # Any handled signal ends a wait for signals, and the program would then run on.
    if "pause" in waiting_in or "sigsuspend" in waiting_in:
        return False
    if pid == os.getpid() or proc.field(status, "State") in ("T", "Z"):
        return False
    try:
        folder = f"/proc/{pid}/fd/"
        return any(os.readlink(folder + name) == STACKS_PIPE for name in os.listdir(folder)[::-1])
    except OSError:
        return False


def _ask(pid: int, pipe: int) -> str:
    dump = b""
    try:
        if select.select([pipe], [], [], 0)[0]:
            os.read(pipe, 1 << 20)  # a late answer to an earlier question
        os.kill(_busiest_thread(pid), STACKS_SIGNAL)
        while len(dump) < _LARGEST_DUMP:
            # A dump has no end mark, but it never stops in the middle of a line.
            patience = 0.05 if dump.endswith(b"<module>\n") else 0.2 if dump else 1.0
            if not select.select([pipe], [], [], patience)[0]:
                break
            dump += os.read(pipe, _LARGEST_DUMP - len(dump))
    except OSError:
        pass
    return dump.decode(errors="replace")


def _busiest_thread(pid: int) -> int:
    """Linux prefers the thread that a signal names. Holding this one up keeps frames still."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        if proc.field(proc.status(f"{pid}/task/{thread}"), "State") == "R":
            return int(thread)
    return pid


def _sources(dumps: str) -> dict[str, str]:
    """Source lines by `file:line`."""
    wanted: dict[str, set[int]] = {}
    for frame in dumps.splitlines():
        file, _, rest = frame.partition('  File "')[2].rpartition('", line ')
        number = rest.partition(" ")[0]
        if file and number.isdecimal() and sum(map(len, wanted.values())) < _MOST_LINES:
            wanted.setdefault(file, set()).add(int(number))
    sources = {}
    for file, numbers in wanted.items():
        lines = proc.read(file, _LARGEST_SOURCE).split("\n")
        sources.update({f"{file}:{n}": lines[n - 1][:400] for n in numbers if 0 < n <= len(lines)})
    return sources
