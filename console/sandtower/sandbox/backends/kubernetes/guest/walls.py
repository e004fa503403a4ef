"""What confines the code's processes, beyond their container. None of it needs a privilege.

Each wall is inherited, and cannot be taken down. The manual's page on the pod has the reasoning,
and `survey` tries every wall before any code runs.
"""

from __future__ import annotations

import ctypes
import errno
import os
import resource
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    Steps = list[tuple[int, int, int, int]]  # of classic BPF: a code, two jumps and a constant

# The kernel's number for each processor, and those of its system calls there.
_CALLS = ("socket", "socketpair", "setsockopt", "setrlimit", "prlimit64", "seccomp")
MACHINES = {
    "x86_64": (0xC000003E, dict(zip(_CALLS, (41, 53, 54, 160, 302, 317)))),
    "aarch64": (0xC00000B7, dict(zip(_CALLS, (198, 199, 208, 164, 261, 277)))),
}
IO_URING_SETUP = 425  # this and the next three are the same on both
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_X32_CALLS = 512  # they have bit 30 set, but before Linux 5.4 those from 512 on did not need it

RLIMIT_LOCKS = 10  # which Linux has not enforced since 2.4, so it can hold a process's group
NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_AF_UNIX, _AF_INET, _SOCK_STREAM, _IP, _TCP, _TCP_ULP = 1, 2, 1, 0, 6, 31
# IP_TOS, IP_TTL, IP_MTU_DISCOVER, IP_RECVERR, IP_FREEBIND, IP_BIND_ADDRESS_NO_PORT and
# IP_LOCAL_PORT_RANGE. Some others get past the binding: even a TCP socket can join a multicast
# group on any interface, which the kernel announces there, or name a route for its packets.
_PLAIN_IP_OPTIONS = (1, 2, 10, 11, 15, 24, 51)
_SET_DUMPABLE, _SET_NO_NEW_PRIVS, _SET_FILTER = 4, 38, 1
_MOVE_FILES = 1 << 13  # LANDLOCK_ACCESS_FS_REFER

ALLOW, ASK_BROKER, KILL, ERROR = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x00050000

_libc = ctypes.CDLL(None, use_errno=True)


def network_filter(machine: str, tcp: int) -> Steps:
    """Unix sockets pass, TCP over IPv4 gets the verdict `tcp`, and no other socket can be made."""
    calls = MACHINES[machine][1]
    unix = _argument(0) + _when(_AF_UNIX, _give(ALLOW))
    stream = _argument(2) + _when(0, _give(tcp)) + _when(_TCP, _give(tcp))
    inet = _argument(1) + _keep(0xF) + _when(_SOCK_STREAM, stream) + _fail(errno.ENETUNREACH)
    # A second listener could answer in the broker's place, once that had gone.
    listens = _argument(1) + _keep(NEW_LISTENER) + _when(0, _give(ALLOW)) + _fail(errno.EPERM)
    return (
        _native_call(machine)
        + _when(calls["socket"], unix + _when(_AF_INET, inet) + _fail(errno.EAFNOSUPPORT))
        + _when(calls["socketpair"], unix + _fail(errno.EAFNOSUPPORT))
        + _when(calls["setsockopt"], _socket_options())
        + _when(calls["seccomp"], listens)
        + _when(IO_URING_SETUP, _fail(errno.ENOSYS))  # a ring makes sockets with no system call
        + _give(ALLOW)
    )


def limits_filter(machine: str) -> Steps:
    """A process cannot change its group or its process limit, nor any limit of another's."""
    calls, refuse = MACHINES[machine][1], _fail(errno.EPERM)
    unless_held = _when(RLIMIT_LOCKS, refuse) + _when(resource.RLIMIT_NPROC, refuse) + _give(ALLOW)
    only_reads = _argument(2) + _when(0, _argument(2, high=True) + _when(0, _give(ALLOW)))
    of_itself = _argument(0) + _when(0, _argument(1) + unless_held)
    return (
        _native_call(machine)
        + _when(calls["setrlimit"], _argument(0) + unless_held)
        + _when(calls["prlimit64"], only_reads + of_itself + refuse)
        + _give(ALLOW)
    )


def close_network() -> int | None:
    """For the spawner itself. Returns the listener for the broker, if the kernel can have one."""
    machine = os.uname().machine
    if machine not in MACHINES:
        raise OSError(f"there is no network filter for {machine}, only for amd64 and arm64")
    _check(_libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0))  # so its own user cannot reach into it
    _check(_libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    major, minor = os.uname().release.replace("-", ".").split(".")[:2]
    if (int(major), int(minor)) >= (5, 14):  # from when a listener can answer with a descriptor
        # From 5.19, a signal need not interrupt a call that the broker has begun to answer.
        for flags in (NEW_LISTENER | _WAIT_KILLABLE, NEW_LISTENER):
            try:
                return _install(network_filter(machine, ASK_BROKER), flags)
            except OSError:
                continue
    _install(network_filter(machine, ALLOW))
    return None


def domain_rules() -> int | None:
    """Landlock rules that forbid nothing, or None without version 2 of Landlock.

    They are for what comes with any domain: a process in one cannot trace a process in another,
    nor open its memory or its descriptors.
    """
    try:
        rules = call(_CREATE_RULESET, struct.pack("Q", _MOVE_FILES), 8, 0)
    except OSError:
        return None
    root = os.open("/", os.O_PATH)
    call(_ADD_RULE, rules, 1, struct.pack("=Qi", _MOVE_FILES, root), 0)
    os.close(root)
    return rules


def enclose(group: int, rules: int | None) -> None:
    """For each process that the spawner starts, before it runs its program."""
    resource.setrlimit(RLIMIT_LOCKS, (group, group))
    _install(limits_filter(os.uname().machine))
    if rules is not None:
        call(_RESTRICT_SELF, rules, 0)


def call(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments))
    return _check(_libc.syscall(*words))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _install(steps: Steps, flags: int = 0) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return call(MACHINES[os.uname().machine][1]["seccomp"], _SET_FILTER, flags, program)


def _socket_options() -> Steps:
    refuse = _fail(errno.ENOPROTOOPT)
    plain = [step for option in _PLAIN_IP_OPTIONS for step in _when(option, _give(ALLOW))]
    of_ip = _argument(2) + plain + refuse
    of_tcp = _argument(2) + _when(_TCP_ULP, refuse) + _give(ALLOW)  # no other protocol on top
    return _argument(1) + _when(_IP, of_ip) + _when(_TCP, of_tcp) + _give(ALLOW)


def _native_call(machine: str) -> Steps:
    """Loads the call's number. A 32-bit program's numbers mean other calls, so it is ended."""
    own_processor = [(0x15, 1, 0, MACHINES[machine][0]), *_give(KILL)]
    not_x32 = [(0x35, 0, 1, _X32_CALLS), *_fail(errno.ENOSYS)]
    return _load(4) + own_processor + _load(0) + not_x32


def _argument(index: int, high: bool = False) -> Steps:
    """The low half is all that the kernel reads of an `int`. Both processors are little-endian."""
    return _load(16 + 8 * index + 4 * high)


def _load(offset: int) -> Steps:
    return [(0x20, 0, 0, offset)]


def _keep(bits: int) -> Steps:
    return [(0x54, 0, 0, bits)]


def _when(value: int, steps: Steps) -> Steps:
    return [(0x15, 0, len(steps), value), *steps]


def _give(verdict: int) -> Steps:
    return [(0x06, 0, 0, verdict)]


def _fail(number: int) -> Steps:
    return _give(ERROR | number)
