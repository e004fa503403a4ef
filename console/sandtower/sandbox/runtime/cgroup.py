"""Figures from the files of cgroup v1 and v2, or else from the engine's stats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
UNLIMITED = -1


def _paths(table: Mapping[str, _Places]) -> list[str]:
    return sorted({_ROOT + file for places in table.values() for file, _ in places})


COUNTER_FILES = [*_paths(_COUNTERS), *_SOCKET_FILES]
LIMIT_FILES = _paths(_LIMITS)


@dataclass(frozen=True, slots=True)
class Counters:
    """A figure that the runtime does not give is None."""

    cpu_seconds: float | None = None
    periods: int | None = None
    throttled: int | None = None
    memory: int | None = None
    pids: int | None = None
    oom_kills: int | None = None
    refused_forks: int | None = None


@dataclass(frozen=True, slots=True)
class Ceilings:
    memory: int | None
    swap: int | None
    cpus: float | None
    pids: int | None


def parse_counters(files: Mapping[str, str]) -> Counters:
    found = {name: _figure(files, places) for name, places in _COUNTERS.items()}
    micro, nano = found["cpu_microseconds"], found["cpu_nanoseconds"]
    return Counters(
        cpu_seconds=micro / 1e6 if micro is not None else None if nano is None else nano / 1e9,
        periods=found["periods"],
        throttled=found["throttled"],
        memory=_in_use(found["memory"], found["inactive"]),
        pids=found["pids"],
        oom_kills=found["oom_kills"],
        refused_forks=found["refused_forks"],
    )


def parse_ceilings(files: Mapping[str, str]) -> Ceilings:
    found = {name: _figure(files, places) for name, places in _LIMITS.items()}
    memory, swap, both = found["memory"], found["swap"], found["memory_and_swap"]
    if memory is not None and both is not None:
        swap = both - memory
    quota = found["quota"]
    period = found["period"] or _number(files.get(_ROOT + "cpu.max", "").partition(" ")[2])
    cpus = None if quota is None or not period else UNLIMITED if quota < 0 else quota / period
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


def parse_stats(stats: Mapping[str, Any]) -> Counters:
    """One entry of the engine's stats stream. A stopped container's has empty sections."""
    cpu, memory = stats.get("cpu_stats") or {}, stats.get("memory_stats") or {}
    used, throttling = cpu.get("cpu_usage") or {}, cpu.get("throttling_data") or {}
    kinds = memory.get("stats") or {}
    inactive = kinds.get("total_inactive_file", kinds.get("inactive_file"))
    return Counters(
        cpu_seconds=used["total_usage"] / 1e9 if "total_usage" in used else None,
        periods=throttling.get("periods") or None,
        throttled=throttling.get("throttled_periods"),
        memory=_in_use(memory.get("usage"), inactive),
        pids=(stats.get("pids_stats") or {}).get("current"),
    )


def _in_use(memory: int | None, inactive: int | None) -> int | None:
    if memory is None or inactive is None or inactive > memory:
        return memory
    return memory - inactive


def _figure(files: Mapping[str, str], places: _Places) -> int | None:
    for file, key in places:
        if text := files.get(_ROOT + file):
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
