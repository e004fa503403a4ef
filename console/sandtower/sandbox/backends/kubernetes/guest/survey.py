"""Tries the walls from where a block stands, before any code runs. It opens no connection."""

from __future__ import annotations

import _socket as socket
import errno
import os
import resource
import sys
import time

from sandtower.sandbox.backends.kubernetes.guest import walls
from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import MARKED_GROUP
from sandtower.sandbox.guest.wire import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MPTCP, _AF_VSOCK = 262, 40
_LISTENING = "0A"
_PATIENCE = 20.0


def _works(act: Callable[..., object], *arguments: object) -> bool:
    try:
        act(*arguments)
    except (OSError, ValueError) as error:
        # The kernel finds a null pointer bad only once the filter has let the call through.
        return getattr(error, "errno", None) == errno.EFAULT
    return True


def _open_ways() -> list[str]:
    """Each way to a network, other than TCP, that the filter has left open."""
    seccomp = walls.MACHINES[os.uname().machine][1]["seccomp"]
    ways = {
        "UDP": _works(socket.socket, socket.AF_INET, socket.SOCK_DGRAM),
        "MPTCP": _works(socket.socket, socket.AF_INET, socket.SOCK_STREAM, _MPTCP),
        "IPv6": _works(socket.socket, socket.AF_INET6, socket.SOCK_STREAM),
        "netlink": _works(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW),
        "vsock": _works(socket.socket, _AF_VSOCK, socket.SOCK_STREAM),
        "IP options": _works(socket.socket().setsockopt, socket.IPPROTO_IP, socket.IP_OPTIONS, b""),
        "io_uring": _works(walls.call, walls.IO_URING_SETUP, 1, 0),
        "a seccomp listener": _works(walls.call, seccomp, 1, walls.NEW_LISTENER, 0),
    }
    return [way for way, is_open in ways.items() if is_open]


def _tcp_is_bound() -> bool:
    """Whether a TCP socket is bound to the loopback, and stays so."""
    made, option = socket.socket(), (socket.SOL_SOCKET, socket.SO_BINDTODEVICE)
    _works(made.setsockopt, *option, b"")
    return made.getsockopt(*option, 16).rstrip(b"\0") == b"lo"


def _listening_ports() -> list[int]:
    """Nothing of ours listens yet, so these are somebody else's, such as a mesh's proxy."""
    tables = proc.read("/proc/net/tcp") + proc.read("/proc/net/tcp6")
    rows = [line.split() for line in tables.splitlines()]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING})


def _is_open(pid: int) -> bool:
    """Only a refusal shows a wall. Any other error ends the survey."""
    try:
        os.readlink(f"/proc/{pid}/fd/0")
    except PermissionError:
        return False
    return True


def _can_reach_into(group: int, program: str) -> bool:
    """Before it runs its program, the process is a copy of the spawner, and as closed as that."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        for pid in proc.members(group):
            if proc.read(f"/proc/{pid}/cmdline").startswith(program + "\0"):
                return _is_open(pid)
        time.sleep(0.002)
    sys.exit(f"{program} did not start")


def _limits_hold() -> bool:
    limits = (walls.RLIMIT_LOCKS, resource.RLIMIT_NPROC)
    unchanged = (_works(resource.setrlimit, one, resource.getrlimit(one)) for one in limits)
    return not any(unchanged) and proc.group(os.getpid()) != MARKED_GROUP


def _places_searched() -> dict[str, str]:
    """Where the image's variables send a starting Python for its program and its libraries."""
    path = os.environ.get("PATH", "").split(":")
    found_at = next((n for n, at in enumerate(path) if os.path.isfile(f"{at}/python")), len(path))
    places = dict.fromkeys(path[: found_at + 1], "PATH")
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT"):
        listed = os.environ.get(name, "").replace(":", " ").replace(";", " ").split()
        places.update(dict.fromkeys(listed, name))
    return {os.path.realpath(place): name for place, name in places.items()}


def main(neighbour: int, program: str) -> None:
    """`neighbour` is the group of another process, which runs `program` as a block would."""
    mounts = [line.split() for line in proc.read("/proc/self/mounts").splitlines()]
    found = {
        "variables": dict(os.environ),
        "searched": _places_searched(),
        "open_ways": _open_ways(),
        "tcp_is_bound": _tcp_is_bound(),
        "listening": _listening_ports(),
        "reaches_blocks": _can_reach_into(neighbour, program),
        "reaches_spawner": _is_open(os.getppid()),
        "limits_hold": _limits_hold(),
        "processes": resource.getrlimit(resource.RLIMIT_NPROC)[0],
        "writable": [row[1] for row in mounts if "rw" in row[3].split(",") and _reached(row[1])],
        "has_token": os.path.exists("/var/run/secrets/kubernetes.io"),
    }
    print(to_json(found))


def _reached(place: str) -> bool:
    """Whether code can write there. The root counts even if its top folder is root's."""
    return place == "/" or (
        os.access(place, os.W_OK) and (os.path.isdir(place) or os.path.isfile(place))
    )
