"""A pod's filters, run for both processors without a kernel, and what keeps them from lapsing."""

import ctypes
import ctypes.util
import errno
import os
import random
import socket
import struct
from pathlib import Path

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.backends.kubernetes.guest import broker, dispatch, mail, survey, walls
from sandtower.sandbox.backends.kubernetes.survey import require_fixed_python

# Every number here is Linux's, written out apart from those in `walls`.
ARCHES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
I386, ARM, RISCV64 = 0x40000003, 0x40000028, 0xC00000F3
NUMBERS = {
    "socket": {"x86_64": 41, "aarch64": 198},
    "socketpair": {"x86_64": 53, "aarch64": 199},
    "setsockopt": {"x86_64": 54, "aarch64": 208},
    "setrlimit": {"x86_64": 160, "aarch64": 164},
    "prlimit64": {"x86_64": 302, "aarch64": 261},
    "seccomp": {"x86_64": 317, "aarch64": 277},
    "io_uring_setup": {"x86_64": 425, "aarch64": 425},
}
UNIX, INET, INET6, NETLINK, PACKET, VSOCK, SMC = 1, 2, 10, 16, 17, 40, 43
STREAM, DGRAM, RAW, SEQPACKET, NONBLOCK, CLOEXEC = 1, 2, 3, 5, 0o4000, 0o2000000
IP, ICMP, TCP, SCTP, IPPROTO_SMC, MPTCP, SOL_SOCKET = 0, 1, 6, 132, 256, 262, 1
NPROC, NOFILE, LOCKS = 6, 7, 10
POINTER = 0x7FFC_1234_5678
VERDICTS = {0x7FFF0000: "allow", 0x7FC00000: "broker", 0x80000000: "kill"}

TABLE = [
    ("socket", (UNIX, STREAM, 0), "allow"),
    ("socket", (UNIX, DGRAM | CLOEXEC, 0), "allow"),
    ("socket", (INET, STREAM, 0), "broker"),
    ("socket", (INET, STREAM, TCP), "broker"),
    ("socket", (INET, STREAM | NONBLOCK | CLOEXEC, 0), "broker"),
    ("socket", (INET, STREAM, MPTCP), "ENETUNREACH"),
    ("socket", (INET, STREAM, SCTP), "ENETUNREACH"),
    ("socket", (INET, STREAM, IPPROTO_SMC), "ENETUNREACH"),
    ("socket", (INET, SEQPACKET, 0), "ENETUNREACH"),
    ("socket", (INET, DGRAM, 0), "ENETUNREACH"),
    ("socket", (INET, DGRAM, ICMP), "ENETUNREACH"),
    ("socket", (INET, RAW, TCP), "ENETUNREACH"),
    ("socket", (INET6, STREAM, 0), "EAFNOSUPPORT"),
    ("socket", (NETLINK, RAW, 0), "EAFNOSUPPORT"),
    ("socket", (PACKET, RAW, 0), "EAFNOSUPPORT"),
    ("socket", (VSOCK, STREAM, 0), "EAFNOSUPPORT"),
    ("socket", (SMC, STREAM, 0), "EAFNOSUPPORT"),
    ("socketpair", (UNIX, STREAM, 0), "allow"),
    ("socketpair", (INET, STREAM, 0), "EAFNOSUPPORT"),
    ("setsockopt", (3, SOL_SOCKET, 2), "allow"),  # SO_REUSEADDR
    ("setsockopt", (3, SOL_SOCKET, 31), "allow"),  # which is TCP_ULP only at TCP's level
    ("setsockopt", (3, TCP, 1), "allow"),  # TCP_NODELAY
    ("setsockopt", (3, TCP, 31), "ENOPROTOOPT"),  # TCP_ULP
    ("setsockopt", (3, IP, 1), "allow"),  # IP_TOS
    ("setsockopt", (3, IP, 24), "allow"),  # IP_BIND_ADDRESS_NO_PORT
    ("setsockopt", (3, IP, 4), "ENOPROTOOPT"),  # IP_OPTIONS
    ("setsockopt", (3, IP, 39), "ENOPROTOOPT"),  # IP_ADD_SOURCE_MEMBERSHIP
    ("setsockopt", (3, IP, 42), "ENOPROTOOPT"),  # MCAST_JOIN_GROUP
    ("setsockopt", (3, IP, 46), "ENOPROTOOPT"),  # MCAST_JOIN_SOURCE_GROUP
    ("setsockopt", (3, IP, 50), "ENOPROTOOPT"),  # IP_UNICAST_IF
    ("seccomp", (1, 0, POINTER), "allow"),
    ("seccomp", (1, 1, POINTER), "allow"),  # for all threads
    ("seccomp", (1, 8, POINTER), "EPERM"),  # with a listener
    ("seccomp", (1, 8 | 32, POINTER), "EPERM"),
    ("io_uring_setup", (1, POINTER), "ENOSYS"),
    ("setrlimit", (NOFILE, POINTER), "allow"),
    ("setrlimit", (LOCKS, POINTER), "EPERM"),
    ("setrlimit", (NPROC, POINTER), "EPERM"),
    ("prlimit64", (0, NOFILE, POINTER, 0), "allow"),
    ("prlimit64", (0, LOCKS, 0, POINTER), "allow"),
    ("prlimit64", (77, NPROC, 0, POINTER), "allow"),
    ("prlimit64", (0, LOCKS, POINTER, 0), "EPERM"),
    ("prlimit64", (0, LOCKS, 1 << 32, 0), "EPERM"),  # a pointer whose low half is zero
    ("prlimit64", (0, NPROC, POINTER, 0), "EPERM"),
    ("prlimit64", (77, NOFILE, POINTER, 0), "EPERM"),
]

each_machine = pytest.mark.parametrize("machine", ARCHES)


def evaluate(steps, arch, number, arguments):
    """Classic BPF on a `seccomp_data`. A step or a jump that the kernel would refuse raises."""
    data = struct.pack("<IIQ6Q", number, arch, 0, *(*arguments, 0, 0, 0, 0, 0, 0)[:6])
    at = held = 0
    while True:
        code, if_so, if_not, constant = struct.unpack("HBBI", struct.pack("HBBI", *steps[at]))
        at += 1
        if code == 0x06:
            is_error = constant >> 16 == 5
            return errno.errorcode[constant & 0xFFFF] if is_error else VERDICTS[constant]
        if code == 0x20:
            assert constant % 4 == 0
            (held,) = struct.unpack_from("<I", data, constant)
        elif code == 0x54:
            held &= constant
        else:
            at += if_so if {0x15: held == constant, 0x35: held >= constant}[code] else if_not


def judge(machine, tcp=walls.ASK_BROKER):
    """What a call gets from both filters. The kernel takes the strictest verdict."""
    filters = walls.network_filter(machine, tcp), walls.limits_filter(machine)

    def verdict(number, arguments=(), arch=ARCHES[machine]):
        found = {evaluate(steps, arch, number, arguments) for steps in filters} - {"allow"}
        assert len(found) <= 1
        return found.pop() if found else "allow"

    return verdict


def meant(name, arguments):
    """The rules in plain Python. The kernel reads only the low half of an `int`."""
    first, second, third = (argument & 0xFFFFFFFF for argument in arguments[:3])
    if name == "socket" and first == INET:
        return "broker" if second & 0xF == STREAM and third in (0, TCP) else "ENETUNREACH"
    if name in ("socket", "socketpair"):
        return "allow" if first == UNIX else "EAFNOSUPPORT"
    if name == "setsockopt":
        unknown = second == IP and third not in (1, 2, 10, 11, 15, 24, 51)
        return "ENOPROTOOPT" if unknown or (second, third) == (TCP, 31) else "allow"
    if name == "io_uring_setup":
        return "ENOSYS"
    refused = {
        "seccomp": second & 8,
        "setrlimit": first in (LOCKS, NPROC),
        "prlimit64": arguments[2] and (first or second in (LOCKS, NPROC)),
    }
    return "EPERM" if refused[name] else "allow"


@each_machine
def test_each_call_gets_its_verdict(machine):
    verdict = judge(machine)
    found = [(name, given, verdict(NUMBERS[name][machine], given)) for name, given, _ in TABLE]
    assert found == TABLE


@each_machine
def test_without_a_broker_only_tcp_is_judged_otherwise(machine):
    verdict = judge(machine, walls.ALLOW)
    for name, given, wanted in TABLE:
        assert verdict(NUMBERS[name][machine], given) == wanted.replace("broker", "allow")


@each_machine
def test_no_flag_or_high_half_gets_a_call_past_the_rules(machine):
    verdict, dice, seen = judge(machine), random.Random(17), set()

    def varied(argument):
        low = dice.choice([argument] * 4 + [dice.randrange(64), argument ^ 1 << dice.randrange(32)])
        return low | dice.choice([0, dice.getrandbits(32)]) << 32

    for _ in range(4000):
        name, given, _ = dice.choice(TABLE)
        arguments = [varied(argument) for argument in (*given, 0, 0, 0, 0)[:6]]
        seen.add(found := verdict(NUMBERS[name][machine], arguments))
        assert found == meant(name, arguments), (name, arguments)
    assert seen == {wanted for _, _, wanted in TABLE}


@each_machine
def test_every_other_call_passes(machine):
    verdict, judged = judge(machine), {numbers[machine] for numbers in NUMBERS.values()}
    others = set(range(512)) - judged
    assert {verdict(number, (INET, LOCKS, 31)) for number in others} == {"allow"}


@each_machine
def test_calls_in_another_numbering_never_pass(machine):
    verdict, foreign = judge(machine), {I386, ARM, RISCV64, *ARCHES.values()} - {ARCHES[machine]}
    assert {verdict(number, arch=arch) for number in range(450) for arch in foreign} == {"kill"}
    x32 = [*range(512, 548), *(number | 1 << 30 for number in range(548)), 0xFFFFFFFF]
    assert {verdict(number, (UNIX,)) for number in x32} == {"ENOSYS"}


@each_machine
def test_the_numbers_are_those_that_libseccomp_knows(machine):
    if not (library := ctypes.util.find_library("seccomp")):
        pytest.skip("libseccomp is not installed")
    known = ctypes.CDLL(library)
    known.seccomp_arch_resolve_name.restype = ctypes.c_uint32
    arch, calls = walls.MACHINES[machine]
    assert known.seccomp_arch_resolve_name(machine.encode()) == arch
    ours = calls | {
        "io_uring_setup": walls.IO_URING_SETUP,
        "landlock_create_ruleset": walls._CREATE_RULESET,
        "landlock_add_rule": walls._ADD_RULE,
        "landlock_restrict_self": walls._RESTRICT_SELF,
    }
    resolve = known.seccomp_syscall_resolve_name_arch
    assert ours == {name: resolve(ctypes.c_uint32(arch), name.encode()) for name in ours}


def test_a_broker_that_cannot_use_its_listener_closes_it_and_does_not_spin():
    no_listener, writer = os.pipe()
    with os.fdopen(writer, "wb", buffering=0) as pipe:
        pipe.write(b"always readable")
        with pytest.raises(OSError, match="ioctl"):
            broker.serve(no_listener)
        with pytest.raises(BrokenPipeError):
            pipe.write(b"?")


@pytest.mark.parametrize("lacking", ["broker", "domains"])
def test_a_spawner_that_comes_back_without_a_wall_is_turned_away(lacking, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "TALLY", str(tmp_path / "tally"))
    monkeypatch.setattr(dispatch, "CODE_CGROUP", str(tmp_path / "cgroup"))
    monkeypatch.setattr(dispatch, "_is_new_spawner", lambda _: True)
    dispatcher, whole = dispatch.CodeDispatcher(), {"broker": True, "domains": True}

    def is_admitted(raised):
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs, Path(os.devnull).open() as cgroup:
            mail.post(theirs, raised, [cgroup.fileno()])
            dispatcher.admit(ours)
            theirs.close()
            return dispatcher.spawner is ours and not dispatcher.hear()

    admitted = [is_admitted(raised) for raised in (whole, whole | {lacking: False}, whole)]
    mail.close_all([dispatcher._tally, dispatcher._cgroup])
    assert admitted == [True, False, True]


@pytest.mark.parametrize(
    ("variable", "value", "refused"),
    [
        ("PATH", "/workspace/.venv/bin:/opt/bin", True),
        ("PATH", "/opt/../dev/shm:/opt/bin", True),
        ("PATH", "/opt/bin:/workspace/bin", False),
        ("PATH", "/workspaces/bin:/opt/bin", False),
        ("LD_LIBRARY_PATH", "/usr/local/cuda/lib64", False),
        ("LD_LIBRARY_PATH", "/opt/lib;/workspace/lib", True),
        ("LD_PRELOAD", "/opt/a.so /workspace/b.so", True),
    ],
)
def test_an_image_may_not_look_for_python_where_code_writes(variable, value, refused, monkeypatch):
    monkeypatch.setattr(survey.os.path, "isfile", lambda path: path == "/opt/bin/python")
    monkeypatch.setenv("PATH", "/opt/bin")
    monkeypatch.setenv(variable, value)
    searched = survey._places_searched()
    if refused:
        with pytest.raises(SandtowerError, match=f"The image's {variable} names /"):
            require_fixed_python(searched)
    else:
        require_fixed_python(searched)
        assert searched["/opt/bin"] == "PATH"
