"""Judging what a container looks like from inside."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from sandtower.core.model import Model
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.sandbox.api import DISKS, WORKSPACE

_NO_LIMIT = 1 << 62  # cgroup v1 spells "max" as a huge number
_TELLING_LENGTH = 8  # a shorter value, such as 1 or utf-8, may match the host's by chance


class Sight(Model):
    """What inside.py prints. An empty string is something that it could not read."""

    user: int
    routes: tuple[str, ...]
    sockets: Literal["any", "tcp", "loopback"] = "any"
    memory: str
    cpu: str
    pids: str
    capabilities: str
    no_new_privileges: str
    seccomp: str
    writable: tuple[str, ...]
    variables: dict[str, str]
    host_files: tuple[str, ...]


class Score(NamedTuple):
    """What was found of one wall, and whether that is safe. None if it cannot be told."""

    found: str
    ok: bool | None


_HIDDEN = Score("not visible from inside", None)


def score(
    sight: Sight,
    spec: SandboxSpec,
    host: Mapping[str, str],
    image_variables: Collection[str],
    claims: Collection[str] = (),
) -> dict[str, Score]:
    """What `spec` asks for is shown, and so are the `claims`, but neither counts against it."""
    mounted = [*(mount.target for mount in spec.mounts), *claims]
    writable = [*DISKS, *spec.writable_targets]
    variables = [
        name
        for name, digest in sorted(sight.variables.items())
        if name in spec.env
        or (name not in image_variables and _is_from_host(name, digest, host.get(name, "")))
    ]
    # gVisor is itself the filter of system calls, and shows every volume as a host's folder.
    gvisor = "runsc" in (spec.runtime or "")
    host_files = [place for place in sight.host_files if not (gvisor and place == WORKSPACE)]
    return {
        "user": Score(str(sight.user or "root"), sight.user != 0),
        "routes": _routes(sight),
        "memory limit": _memory(sight.memory),
        "CPU limit": _cpu(sight.cpu),
        "process limit": _pids(sight.pids),
        "capabilities": _capabilities(sight.capabilities),
        "no new privileges": _switch(sight.no_new_privileges),
        "seccomp": Score("gVisor's own kernel", True) if gvisor else _switch(sight.seccomp),
        "writable paths": _listing(sight.writable, writable),
        "host variables": _listing(variables, spec.env),
        "host files": _listing(host_files, mounted),
    }


def _routes(sight: Sight) -> Score:
    routes = _listing(sight.routes)
    if routes.ok or sight.sockets == "any":
        return routes
    if sight.sockets == "loopback":
        return Score(f"{routes.found}, which no socket can use", True)
    return Score(f"{routes.found}, which only a network policy closes", None)


def _is_from_host(name: str, digest: str, value: str) -> bool:
    if name.lower().endswith("_proxy"):  # the SDK adds those from Docker's client config
        return True
    same = hashlib.sha256(os.fsencode(value)).hexdigest() == digest
    return same and len(value) >= _TELLING_LENGTH


def _listing(found: Collection[str], allowed: Iterable[str] = ()) -> Score:
    return Score(one_line(", ".join(found)) or "none", set(found) <= set(allowed))


def _limit(text: str) -> int | None:
    return int(text) if text.isdecimal() and int(text) < _NO_LIMIT else None


def _memory(text: str) -> Score:
    if limit := _limit(text):
        return Score(format_size(limit), True)
    return Score("none", False) if text else _HIDDEN


def _cpu(text: str) -> Score:
    quota, _, period = text.partition(" ")
    if (share := _limit(quota)) and (whole := _limit(period)):
        return Score(f"{share / whole:g}", True)
    return Score("none", False) if text else _HIDDEN


def _pids(text: str) -> Score:
    if limit := _limit(text):
        return Score(str(limit), True)
    return Score("none", False) if text else _HIDDEN


def _capabilities(mask: str) -> Score:
    if not mask:
        return _HIDDEN
    count = int(mask, 16).bit_count()
    return Score(f"{count} within reach" if count else "none", not count)


def _switch(value: str) -> Score:
    return Score("off" if value == "0" else "on", value != "0") if value else _HIDDEN
