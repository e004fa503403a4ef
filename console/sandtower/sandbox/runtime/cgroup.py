"""Figures from the files of cgroup v1 and v2, and from those of the host that a container sees."""

import functools
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from sandtower.core.readings import HostLoad
from sandtower.sandbox.api import Counters
from sandtower.sandbox.guest.layout import TALLY

_ROOT = "/sys/fs/cgroup/"

# Where each figure is: in v2, then in v1. A file, and the line's key if it has several.
_Places = tuple[tuple[str, str | None], ...]
_COUNTERS: dict[str, _Places] = {
    "cpu_microseconds": (("cpu.stat", "usage_usec"),),
    "cpu_nanoseconds": (("cpuacct/cpuacct.usage", None),),
    "periods": (("cpu.stat", "nr_periods"), ("cpu/cpu.stat", "nr_periods")),
    "throttled": (("cpu.stat", "nr_throttled"), ("cpu/cpu.stat", "nr_throttled")),
    "memory": (("memory.current", None), ("memory/memory.usage_in_bytes", None)),
    "inactive": (("memory.stat", "inactive_file"), ("memory/memory.stat", "total_inactive_file")),
    "pids": (("pids.current", None), ("pids/pids.current", None)),
    "oom_kills": (("memory.events", "oom_kill"), ("memory/memory.oom_control", "oom_kill")),
    "refused_forks": (("pids.events", "max"), ("pids/pids.events", "max")),
    "oom_restarts": ((TALLY, "oom_restarts"),),
    "pids_limit": ((TALLY, "pids_limit"),),
}
_LIMITS: dict[str, _Places] = {
    "memory": (("memory.max", None), ("memory/memory.limit_in_bytes", None)),
    "swap": (("memory.swap.max", None),),
    "memory_and_swap": (("memory/memory.memsw.limit_in_bytes", None),),
    "pids": (("pids.max", None), ("pids/pids.max", None)),
    "quota": (("cpu.max", None), ("cpu/cpu.cfs_quota_us", None)),
    "period": (("cpu/cpu.cfs_period_us", None),),
}
_SOCKET_FILES = ("/proc/net/sockstat", "/proc/net/sockstat6")
_TICKS, _LOAD = "/proc/stat", "/proc/loadavg"
_SATURATED = 90.0  # percent of all cores
UNLIMITED = -1


@functools.cache
def _path(file: str) -> str:
    return posixpath.join(_ROOT, file)


def _paths(table: Mapping[str, _Places]) -> list[str]:
    return sorted({_path(file) for places in table.values() for file, _ in places})


# What the keeper reads. Of a long file, it sends only the line with this key.
GAUGES = {
    **dict.fromkeys([*_paths(_COUNTERS), *_SOCKET_FILES, _LOAD], ""),
    **{_ROOT + file: key for file, key in _COUNTERS["inactive"]},
    _TICKS: "cpu",
}
LIMIT_FILES = _paths(_LIMITS)


@dataclass(frozen=True, slots=True)
class Ceilings:
    """The limits that a cgroup has. Each is None if there is none."""

    memory: int | None
    swap: int | None
    cpus: float | None
    pids: int | None


def parse_counters(files: Mapping[str, str]) -> Counters:
    found = {name: _figure(files, places) for name, places in _COUNTERS.items()}
    cpu_seconds = None
    if found["cpu_microseconds"] is not None:
        cpu_seconds = found["cpu_microseconds"] / 1e6
    elif found["cpu_nanoseconds"] is not None:
        cpu_seconds = found["cpu_nanoseconds"] / 1e9
    return Counters(
        cpu_seconds=cpu_seconds,
        periods=found["periods"],
        throttled=found["throttled"],
        memory=memory_in_use(found["memory"], found["inactive"]),
        pids=found["pids"],
        oom_kills=found["oom_kills"],
        refused_forks=found["refused_forks"],
        oom_restarts=found["oom_restarts"],
        pids_limit=found["pids_limit"],
    )


def parse_ceilings(files: Mapping[str, str]) -> Ceilings:
    found = {name: _figure(files, places) for name, places in _LIMITS.items()}
    memory, swap, both = found["memory"], found["swap"], found["memory_and_swap"]
    if memory is not None and both is not None:
        swap = both - memory
    quota = found["quota"]
    period = found["period"] or _number(files.get(_ROOT + "cpu.max", "").partition(" ")[2])
    cpus = None
    if quota is not None and period:
        cpus = UNLIMITED if quota < 0 else quota / period
    return Ceilings(memory, swap, cpus, found["pids"])


def count_sockets(files: Mapping[str, str]) -> int | None:
    """TCP and UDP sockets in use."""
    counts = [
        _number(line.partition(" inuse ")[2])
        for path in _SOCKET_FILES
        for line in files.get(path, "").splitlines()
        if line.startswith(("TCP:", "UDP:", "TCP6:", "UDP6:"))
    ]
    return sum(count or 0 for count in counts) if counts else None


def host_load(before: Mapping[str, str], now: Mapping[str, str], cores: int) -> HostLoad | None:
    """Between two readings. None where the runtime hides the host, as gVisor does with zeros."""
    try:
        spent = [new - old for old, new in zip(_ticks(before), _ticks(now), strict=True)]
        user, nice, system, idle, io_wait, irq, soft_irq, stolen = spent
        load = float(now[_LOAD].partition(" ")[0])
    except (KeyError, ValueError):
        return None
    taken = max(user + nice + system + irq + soft_irq + stolen, 0)
    total = taken + max(idle + io_wait, 0)
    if not total:
        return None
    busy = round(100 * taken / total, 1)
    return HostLoad(cores=cores, busy=busy, load=load, saturated=busy >= _SATURATED)


def _ticks(files: Mapping[str, str]) -> list[int]:
    return [int(word) for word in files[_TICKS].split()[1:9]]


def memory_in_use(memory: int | None, inactive: int | None) -> int | None:
    if memory is None or inactive is None or inactive > memory:
        return memory
    return memory - inactive


def _figure(files: Mapping[str, str], places: _Places) -> int | None:
    for file, key in places:
        if text := files.get(_path(file)):
            return _number(f"\n{text}".partition(f"\n{key} ")[2] if key else text)
    return None


def _number(text: str) -> int | None:
    words = text[:24].split(None, 1)
    if words[:1] == ["max"]:
        return UNLIMITED
    try:
        return int(words[0])
    except (IndexError, ValueError):
        return None
