"""Runs inside a container, and prints what it can see there as one line of JSON.

It reads only the container's own state, and opens no connection. Any Python from 3.6 must run it.
"""

import contextlib
import hashlib
import json
import os
import re
import resource
import socket
from pathlib import Path

KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
# Docker's own: the image, the names that it writes for each container, and its init.
ENGINE_MOUNTS = re.compile(r"/|/etc/(hosts|hostname|resolv\.conf)|(/usr)?/sbin/docker-init")
# A pod's own: each a part of one of its volumes in memory.
POD_MOUNTS = {
    ("/workspace", "/files"),
    ("/etc/passwd", "/.passwd"),
    ("/etc/gai.conf", "/.gai.conf"),
}


def read(*paths: str) -> str:
    for path in paths:
        try:
            return Path(path).read_text(errors="replace").strip()
        except OSError:
            continue
    return ""


def cgroup(*names: str) -> str:
    return read(*("/sys/fs/cgroup/" + name for name in names))


def routes() -> "list[str]":
    """The interface of each route that leads out of the container."""
    found = [line.split()[0] for line in read("/proc/net/route").splitlines()[1:]]
    found += [line.split()[-1] for line in read("/proc/net/ipv6_route").splitlines()]
    return sorted(set(found) - {"lo"})


def sockets() -> str:
    """Which can be made: "any", "tcp" over IPv4 alone, or that on the "loopback" alone."""
    for family, kind in (
        (socket.AF_INET, socket.SOCK_DGRAM),
        (socket.AF_INET6, socket.SOCK_STREAM),
    ):
        with contextlib.suppress(OSError), socket.socket(family, kind):
            return "any"
    with socket.socket() as made:
        option = socket.SOL_SOCKET, socket.SO_BINDTODEVICE
        with contextlib.suppress(OSError):
            made.setsockopt(*option, b"")
        return "loopback" if made.getsockopt(*option, 16).rstrip(b"\0") == b"lo" else "tcp"


def process_limit() -> str:
    """The user's, if this process cannot change it, and else the cgroup's."""
    limits = resource.getrlimit(resource.RLIMIT_NPROC)
    try:
        resource.setrlimit(resource.RLIMIT_NPROC, limits)
    except ValueError:
        return str(limits[0])
    return cgroup("pids.max", "pids/pids.max")


def mounts() -> "list[tuple[str, str, str, bool]]":
    """For each mount: its place, the folder of its file system, that system's type, writable."""
    found = []
    for line in read("/proc/self/mountinfo").splitlines():
        fields = line.split()
        place = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match.group(1), 8)), fields[4])
        kind = fields[fields.index("-") + 1]
        found.append((place, fields[3], kind, "rw" in fields[5].split(",")))
    return found


def is_kernel(place: str) -> bool:
    return any(place == top or place.startswith(top + "/") for top in KERNEL_FOLDERS)


def look() -> "dict[str, object]":
    status = dict(line.partition(":")[::2] for line in read("/proc/self/status").splitlines())
    table = [mount for mount in mounts() if not is_kernel(mount[0]) or mount[0] == "/dev/shm"]
    quota = cgroup("cpu/cpu.cfs_quota_us") + " " + cgroup("cpu/cpu.cfs_period_us")
    return {
        "user": os.getuid(),
        "routes": routes(),
        "sockets": sockets(),
        "memory": cgroup("memory.max", "memory/memory.limit_in_bytes"),
        "cpu": cgroup("cpu.max") or quota.strip(),
        "pids": process_limit(),
        "capabilities": status.get("CapBnd", "").strip(),
        "no_new_privileges": status.get("NoNewPrivs", "").strip(),
        "seccomp": status.get("Seccomp", "").strip(),
        "writable": sorted(
            {
                place
                for place, _, _, rw in table
                if rw and (place == "/" or os.access(place, os.W_OK))
            }
        ),
        # Hashed, since a variable that came from the host may be a secret.
        "variables": {
            name: hashlib.sha256(os.fsencode(value)).hexdigest()
            for name, value in os.environ.items()
        },
        "host_files": sorted(
            {
                place
                for place, root, kind, _ in table
                if not ENGINE_MOUNTS.fullmatch(place)
                and not (kind == "tmpfs" and (root == "/" or (place, root) in POD_MOUNTS))
                and os.access(place, os.F_OK)
            }
        ),
    }


if __name__ == "__main__":
    print(json.dumps(look()))
