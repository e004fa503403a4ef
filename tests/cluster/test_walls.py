"""What confines code in a real pod. Pods are slow to make, so each test tries several walls."""

import ast
import textwrap

import pytest

from sandtower.core.errors import SandtowerError
from tests.support.sandboxes import Running, commands, python, shell, warmed
from tests.support.waiting import eventually, promptly
from tools.cluster.control_plane import PORT, SERVICE_ADDRESS

HELPERS = f"""
import ctypes, errno, os, resource, socket, struct, subprocess, sys, time

def outcome(act, *arguments):
    try:
        act(*arguments)
    except OSError as error:
        return errno.errorcode.get(error.errno, "no answer")
    except ValueError:  # which is how `resource` says EPERM
        return "EPERM"
    return "works"

def call_api_server():
    with socket.socket() as caller:
        outcome(caller.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 1)
        caller.settimeout(1)
        caller.connect({(SERVICE_ADDRESS, PORT)})

def read(path):
    try:
        return open(path, errors="replace").read()
    except OSError:
        return ""

def pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]

def reach_into(pid):
    def take_descriptor():
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.syscall(438, os.pidfd_open(pid), 1, 0) < 0:  # pidfd_getfd
            raise OSError(ctypes.get_errno(), "")

    paths = [f"/proc/{{pid}}/mem", f"/proc/{{pid}}/fd/1", f"/proc/{{pid}}/environ"]
    opened = [outcome(os.open, path, os.O_RDONLY | os.O_NONBLOCK) for path in paths]
    return [*opened, outcome(take_descriptor)]
"""
SHUT = ["EACCES", "EACCES", "EACCES", "EPERM"]

# It stays behind, and says over TCP whether it can reach into each process that it is asked about.
LEFTOVER = """
    server = socket.create_server(("127.0.0.1", 8123))
    if os.fork():
        sys.exit(print(None))
    while True:
        with server.accept()[0] as caller:
            caller.sendall(repr(reach_into(int(caller.recv(16)))).encode())
"""
FIND_SPAWNER = "print(read(f'/proc/{os.getppid()}/stat').rpartition(')')[2].split()[1])"


async def ask(sandbox, source):
    """The value that a block prints."""
    ran = await python(sandbox, HELPERS + textwrap.dedent(source))
    assert ran.outcome == "ok", ran.output
    return ast.literal_eval(ran.output)


async def test_a_block_is_shut_in_and_stays_so_whatever_it_signals(site):
    async with site.open() as sandbox:
        service = await sandbox.open_service(HELPERS + "print(outcome(call_api_server), end='')")
        assert await promptly(service.read()) == b"works", "nothing but the walls is in the way"
        await check_network(sandbox)
        await check_cluster_is_hidden(sandbox)
        await check_files_move_freely(sandbox)
        await check_blocks_are_apart(sandbox)

        await stop_everything(sandbox)
        await check_network(sandbox)

        spawner = await ask(sandbox, FIND_SPAWNER)
        assert (await shell(sandbox, "kill -9 -1; sleep 999")).outcome != "ok"
        assert await ask(sandbox, FIND_SPAWNER) != spawner
        await check_network(sandbox)
        await check_blocks_are_apart(sandbox)


async def test_without_landlock_earlier_processes_end_before_each_block(site):
    async with site.open(runtime="no-landlock") as sandbox:
        left = await ask(sandbox, "print(subprocess.Popen(['setsid', 'sleep', '999']).pid)")

        async def is_left():
            return await commands(sandbox) == ["sleep 999"]

        await eventually(is_left, "the process to outlast its block")
        output = (await shell(sandbox, f"tr -d '\\0' 2>/dev/null < /proc/{left}/cmdline")).output
        assert output.startswith("What earlier blocks left running was ended")
        assert "sleep" not in output
        assert any("no Landlock" in line for line in sandbox.receipt.weaker)
        await check_network(sandbox)


async def test_without_landlock_a_kernel_is_refused(site):
    with pytest.raises(SandtowerError, match="has no Landlock") as refusal:
        async with site.open(runtime="no-landlock", kernel=True):
            pass
    assert refusal.value.code == "hardening"


async def check_network(sandbox):
    found = await ask(
        sandbox,
        """
        def address(text):
            return struct.pack("HH4s120x", socket.AF_INET, 0, socket.inet_aton(text))

        tcp = socket.socket()
        group = struct.pack("I4x", 1) + address("232.0.0.1")  # on the loopback, should it work
        statuses = [read(f"/proc/{pid}/status") for pid in pids()]
        ours = [text for text in statuses if f"\\nUid:\\t{os.getuid()}\\t" in text]
        keepers = [text for text in statuses if "\\nUid:\\t10002\\t" in text]
        filters = lambda text: int(text.partition("Seccomp_filters:")[2].split()[0])
        print({
            "API server": outcome(call_api_server),
            "unbinding": outcome(tcp.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b""),
            "by index": outcome(tcp.setsockopt, socket.SOL_SOCKET, 62, 2),
            "multicast": outcome(tcp.setsockopt, socket.IPPROTO_IP, 42, group),
            "UDP": outcome(socket.socket, socket.AF_INET, socket.SOCK_DGRAM),
            "IPv6": outcome(socket.socket, socket.AF_INET6),
            "mark": outcome(resource.setrlimit, 10, (1, 1)),
            # The spawner has the network's filter, and each of the others has that of limits too.
            "own filters": {filters(text) - filters(keepers[-1]) for text in ours},
        })
        """,
    )
    assert found == {
        "API server": "no answer",
        "unbinding": "EPERM",
        "by index": "EPERM",
        "multicast": "ENOPROTOOPT",
        "UDP": "ENETUNREACH",
        "IPv6": "EAFNOSUPPORT",
        "mark": "EPERM",
        "own filters": {1, 2},
    }


async def check_cluster_is_hidden(sandbox):
    found = await ask(
        sandbox,
        """
        texts = [read(f"/proc/{pid}/{name}") for pid in pids() for name in ("environ", "cmdline")]
        roots = ["", *(f"/proc/{pid}/root" for pid in pids())]
        mounted = [line.split()[1] for line in read("/proc/self/mounts").splitlines()]
        logs = [path for path in mounted if path.endswith("log")]
        print({
            "own variables": any("PYTHONUNBUFFERED=" in text for text in texts),
            "cluster's variables": any("KUBERNETES_" in text for text in texts),
            "token": any(os.path.exists(f"{root}/var/run/secrets") for root in roots),
            "logs": [outcome(open, log, "w") for log in logs],
            "their folders": [outcome(os.chmod, os.path.dirname(log), 0o700) for log in logs],
        })
        """,
    )
    assert found == {
        "own variables": True,
        "cluster's variables": False,
        "token": False,
        "logs": ["EACCES"],
        "their folders": ["EROFS"],
    }


async def check_files_move_freely(sandbox):
    """Landlock forbids this unless a rule allows it."""
    found = await ask(
        sandbox,
        """
        def move_about(disk):
            os.chdir(disk)
            os.makedirs("a/folder"), os.mkdir("b"), open("a/file", "w")
            os.link("a/file", "b/link")
            os.rename("a/file", "b/file")
            os.rename("a/folder", "b/folder")

        print([outcome(move_about, disk) for disk in ("/workspace", "/tmp", "/dev/shm")])
        """,
    )
    assert found == ["works"] * 3


async def check_blocks_are_apart(sandbox):
    await ask(sandbox, LEFTOVER)
    found = await ask(
        sandbox,
        """
        def by_leftover(pid):
            with socket.create_connection(("localhost", 8123)) as leftover:
                leftover.sendall(b"%d" % pid)
                return eval(leftover.recv(999))

        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        os.write(child.stdin.fileno(), b"?"), child.stdout.read(1)
        targets = os.getpid(), child.pid, os.getppid()
        print((reach_into(child.pid)[:3], [by_leftover(pid) for pid in targets]))
        """,
    )
    assert found == (["works"] * 3, [SHUT] * 3)

    waiting = await warmed(sandbox)
    parents = {process.pid: process.parent for process in await sandbox.processes()}
    spawner = f"int(read('/proc/{parents[waiting]}/stat').rpartition(')')[2].split()[1])"
    # A service asks, since a block would use up the warden that waits.
    service = await sandbox.open_service(
        HELPERS
        + textwrap.dedent(f"""
            answers = []
            for pid in ({waiting}, {parents[waiting]}, {spawner}):
                with socket.create_connection(("127.0.0.1", 8123)) as leftover:
                    leftover.sendall(b"%d" % pid)
                    answers.append(eval(leftover.recv(999)))
            os.write(1, repr(answers).encode())
        """)
    )
    assert ast.literal_eval((await promptly(service.read())).decode()) == [SHUT] * 3


async def stop_everything(sandbox):
    """The block's own warden and the spawner are among what it stops."""
    source = "trap 'kill -STOP -1' USR1; echo ready; while :; do sleep 0.05; done"
    block = await Running.start(sandbox, source, "sh")
    (main,) = [p for p in await sandbox.processes() if p.command.endswith(".sh")][:1]
    await sandbox.signal(main.pid, "USR1")

    async def is_stopped():
        return any(p.pid == main.parent and p.state == "T" for p in await sandbox.processes())

    await eventually(is_stopped, "its warden to be stopped")
    assert (await promptly(block.time_out())).outcome == "timeout"
