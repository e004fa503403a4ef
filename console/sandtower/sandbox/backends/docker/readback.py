"""The hardening as the engine reports it and as it looks from inside, against what was asked."""

import hashlib
import os.path
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sandtower.core.readings import Check
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import format_size
from sandtower.sandbox.api import CODE_USER, WORKSPACE, InsideView
from sandtower.sandbox.backends.comparing import (
    LARGEST_PAGE,
    compare,
    count_found,
    listed,
    size_found,
)
from sandtower.sandbox.backends.docker import optins
from sandtower.sandbox.backends.docker.hardening import BUILTIN_SECCOMP, SHMALL
from sandtower.sandbox.guest.proc import field
from sandtower.sandbox.mounts import normal
from sandtower.sandbox.runtime import cgroup, users

_GVISOR_KERNEL = "Sun Jan 10 15:06:54 PST 2016"
_MEMINFO = "/proc/meminfo"
# Where their modules are loaded, the kernel puts these in every namespace, down and unaddressed.
_DORMANT = frozenset(
    ("tunl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "sit0", "ip6tnl0", "ip6gre0")
)

# Docker Desktop's names for a path of its host: under a prefix, or on WSL 2 by the path's hash.
_DESKTOP_PREFIX = "/host_mnt"
_DESKTOP_DRIVES = "/run/desktop/mnt/host"
_DESKTOP_WSL = re.compile(f"{_DESKTOP_DRIVES}/wsl/docker-desktop-bind-mounts/[^/]+/([0-9a-f]+)")


@dataclass(frozen=True)
class Evidence:
    """The engine's record of a container, together with the view from inside it."""

    inspected: Mapping[str, Any]
    inside: InsideView

    @property
    def gvisor(self) -> bool:
        """Its kernel is its own: the host applies the limits, and /proc does not show them."""
        runtime = self.inspected["HostConfig"].get("Runtime") or ""
        return "runsc" in runtime or _GVISOR_KERNEL in self.inside.files.get("/proc/version", "")


def checks(spec: SandboxSpec, evidence: Evidence) -> tuple[Check, ...]:
    groups = (_identity(evidence), _walls(spec, evidence), _limits(spec, evidence))
    return tuple(check for group in (*groups, _opt_ins(spec, evidence)) for check in group)


def _identity(evidence: Evidence) -> Iterator[Check]:
    host = evidence.inspected["HostConfig"]
    code, keeper = evidence.inside.code_status, evidence.inside.files.get("/proc/self/status", "")
    options = host.get("SecurityOpt") or []
    yield compare("user", str(CODE_USER), field(code, "Uid") or "unknown")
    owner = evidence.inside.disks[WORKSPACE].owner
    yield compare("workspace owner", str(CODE_USER), None if owner is None else str(owner))
    yield compare("keeper", str(users.KEEPER.user), field(keeper, "Uid") or "unknown")
    held = [field(s, name) for s in (code, keeper) for name in ("CapEff", "CapPrm", "CapBnd")]
    dropped = "ALL" in (host.get("CapDrop") or ()) and not host.get("CapAdd")
    asked_for = "none" if dropped else "not all dropped"
    yield compare(
        "capabilities",
        "none",
        "privileged" if host.get("Privileged") else asked_for,
        *(mask if mask.strip("0") else "none" for mask in held if mask),
    )
    asked = any(option.removesuffix(":true") == "no-new-privileges" for option in options)
    inside = {"1": "on", "0": "off"}.get(field(code, "NoNewPrivs"))
    yield compare("no-new-privileges", "on", "on" if asked else "off", inside)
    filtered = "default" if field(code, "Seccomp") == "2" else "off"
    yield compare(
        "seccomp",
        "default",
        *(o[:40] for o in options if o.startswith("seccomp") and o != BUILTIN_SECCOMP),
        None if evidence.gvisor else filtered,
    )


def _walls(spec: SandboxSpec, evidence: Evidence) -> Iterator[Check]:
    inspected, files = evidence.inspected, evidence.inside.files
    host = inspected["HostConfig"]
    attached = inspected["NetworkSettings"].get("Networks") or {}
    lines = files.get("/proc/net/dev", "").splitlines()
    interfaces = {line.partition(":")[0].strip() for line in lines if ":" in line}
    yield compare(
        "network",
        "none",
        listed(attached),
        host["NetworkMode"],
        listed(interfaces - _DORMANT - {"lo"}),
    )
    mounted = [line.split() for line in files.get("/proc/self/mounts", "").splitlines()]
    roots = [entry[3].split(",") for entry in mounted if len(entry) > 3 and entry[1] == "/"]
    yield compare(
        "root file system",
        "read-only",
        "read-only" if host.get("ReadonlyRootfs") else "writable",
        *("read-only" if "ro" in flags else "writable" for flags in roots[-1:]),
    )
    shared = [n for n in ("Pid", "Ipc", "UTS") if host.get(f"{n}Mode") not in (None, "", "private")]
    yield compare("shared namespaces", "none", listed(name.lower() for name in shared))
    yield compare(
        "mounts",
        listed(_mount(m.source, m.target, m.writable) for m in spec.mounts),
        listed(
            _mount(_source(spec, host, m), m["Destination"], m["RW"])
            for m in inspected["Mounts"]
            if m["Type"] != "tmpfs" and (m["Type"], m["Destination"]) != ("volume", WORKSPACE)
        ),
    )
    config = inspected["Config"]
    tied = host.get("AutoRemove") and config.get("OpenStdin") and config.get("StdinOnce")
    yield compare("lifeline", "on", "on" if tied and host.get("Init") else "off")


def _limits(spec: SandboxSpec, evidence: Evidence) -> Iterator[Check]:
    host = evidence.inspected["HostConfig"]
    inside, blind = (
        cgroup.parse_ceilings(evidence.inside.files),
        evidence.gvisor or evidence.inside.stale,
    )

    def both(outer: float | None, inner: float | None) -> list[float]:
        # A rootless engine on cgroup v1 takes limits and ignores them, so unreadable is unlimited.
        return [figure or cgroup.UNLIMITED for figure in ([outer] if blind else [outer, inner])]

    memories = both(host.get("Memory"), inside.memory)
    yield compare(
        "memory", format_size(spec.memory), *(size_found(m, spec.memory) for m in memories)
    )
    # Where the kernel does not account for swap, the engine says -1 and there is no file.
    swaps = [None if blind else inside.swap]
    swaps += [host["MemorySwap"] - host["Memory"]] if (host.get("MemorySwap") or 0) > 0 else []
    swapless = not blind and field(evidence.inside.files.get(_MEMINFO, ""), "SwapTotal") == "0"
    if swapless and host.get("MemorySwap") == -1:
        swaps = [0]  # the engine dropped the limit, and the host has no swap to be limited
    yield compare(
        "swap", "none", *(size_found(s, 0) if s else "none" for s in swaps if s is not None)
    )
    cpus = both((host.get("NanoCpus") or 0) / 1e9, inside.cpus)
    near = (spec.cpus if abs(found - spec.cpus) < 0.001 else found for found in cpus)
    yield compare("cpus", count_found(spec.cpus), *map(count_found, near))
    yield compare(
        "pids", count_found(spec.pids), *map(count_found, both(host.get("PidsLimit"), inside.pids))
    )
    size = evidence.inside.disks[WORKSPACE].size
    known = not evidence.gvisor or abs(size - spec.workspace) < LARGEST_PAGE
    found = size_found(size or cgroup.UNLIMITED, spec.workspace) if known else None
    yield compare("workspace", format_size(spec.workspace), found)
    if SHMALL not in (host.get("Sysctls") or {}):
        found = f"only the memory limit, since the kernel refused {SHMALL}"
        yield Check(setting="shared memory", expected="a limit of its own", found=found, ok=None)


def _opt_ins(spec: SandboxSpec, evidence: Evidence) -> Iterator[Check]:
    host = evidence.inspected["HostConfig"]
    if spec.runtime:
        yield compare("runtime", spec.runtime, host.get("Runtime") or "the default")
    if spec.gpus or host.get("DeviceRequests"):
        wanted, found = optins.gpu_requests(spec.gpus), host.get("DeviceRequests") or []
        yield compare("gpus", listed(map(_gpus, wanted)), listed(map(_gpus, found)))


def _source(spec: SandboxSpec, host: Mapping[str, Any], mounted: Mapping[str, Any]) -> str:
    """As the task spells it, if the engine means the same path."""
    requested = {m["Target"]: m.get("Source") for m in host.get("Mounts") or ()}
    found = str(requested.get(mounted["Destination"]) or mounted["Source"])
    return next((m.source for m in spec.mounts if _desktop_means(found, m.source)), found)


def _desktop_means(found: str, source: str) -> bool:
    if hashed := _DESKTOP_WSL.fullmatch(found):
        return hashed[1] == hashlib.sha256(os.fsencode(source)).hexdigest()
    return found in (_DESKTOP_PREFIX + source, _DESKTOP_DRIVES + source.removeprefix("/mnt"))


def _mount(source: str, target: str, writable: bool) -> str:
    return f"{os.path.normpath(source)}:{normal(target)}:{'rw' if writable else 'ro'}"


def _gpus(request: Mapping[str, Any]) -> str:
    if devices := request.get("DeviceIDs"):
        return "device=" + ",".join(devices)
    return "all" if request["Count"] < 0 else str(request["Count"])
