"""The operator's shell, on a real pseudo-terminal and on pipes."""

import asyncio
import os
import pty
import random
import signal
import subprocess
import sys
import termios

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import NetworkSpec
from sandtower.protocol import commands as cmd
from tests.support.endpoint import shell
from tests.support.tower import only
from tests.support.waiting import DEADLINE, eventually, promptly


@pytest.fixture
async def task(tower, monkeypatch):
    """One with a network, whose block waits for approval."""
    monkeypatch.setenv("SANDTOWER_HOME", str(tower.home.data))
    network = NetworkSpec(mode="allowlist", allow=("example.com",))
    task = await tower.start(
        shell("echo ready; sleep 1000"), shell("true"), approve="ask", network=network
    )
    await tower.request(task)
    return task


@pytest.fixture
def command(task):
    return [sys.executable, "-m", "sandtower", "shell", task]


async def test_piped_commands_run_as_the_codes_user(command):
    script = "echo $(id -u):$(id -g) $PWD $http_proxy; echo problem >&2; sleep 0.2; (exit 7)\n"
    done = await asyncio.to_thread(
        subprocess.run, command, input=script, capture_output=True, text=True, timeout=DEADLINE
    )
    assert (done.stdout, done.stderr) == (
        "10001:19999 /workspace http://127.0.0.1:3128\n",
        "problem\n",
    )
    assert done.returncode == 7


async def test_a_terminal_gets_its_size_and_ctrl_c_and_is_restored(tower, task, command):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    settings, screen = termios.tcgetattr(theirs), bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 4096)))
    child = await asyncio.create_subprocess_exec(*command, stdin=theirs, stdout=theirs)

    async def has_size(size):
        os.write(ours, b"stty size\r")
        await asyncio.sleep(0.1)
        return size in screen

    async def sleeping():
        found = await tower.call(cmd.ListProcesses(task=task))
        return any((p.role, p.command) == ("shell", "sleep 999") for p in found)

    try:
        await eventually(lambda: b"sandbox:/workspace$" in screen, "the prompt")
        await eventually(lambda: has_size(b"30 100"))
        termios.tcsetwinsize(theirs, (40, 120))
        child.send_signal(signal.SIGWINCH)  # as the kernel does for a controlling terminal
        await eventually(lambda: has_size(b"40 120"))
        os.write(ours, b"sleep 999\r")
        await eventually(sleeping)
        await tower.decide(await tower.request(task))
        await tower.printed(task, "ready")
        await tower.call(cmd.Interrupt(task=task))
        await tower.request(task)
        assert await sleeping()
        screen.clear()
        os.write(ours, b"\x03")
        await eventually(lambda: b"$ " in screen, "the next prompt")
        os.write(ours, b"exit\r")
        assert await child.wait() == 130
        assert termios.tcgetattr(theirs) == settings
    finally:
        if child.returncode is None:
            child.kill()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_megabytes_pass_both_ways_unchanged(command):
    data = random.Random(1).randbytes(12 << 20)
    done = await asyncio.to_thread(
        subprocess.run, command, input=b"exec cat\n" + data, capture_output=True, timeout=DEADLINE
    )
    assert (done.returncode, done.stdout == data) == (0, True)


async def opened(command):
    pipe = subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    child.stdin.write(b"echo open\n")
    assert await promptly(child.stdout.readline()) == b"open\n"
    return child


async def test_a_shell_whose_task_is_killed_says_so(tower, task, command):
    child = await opened(command)
    await tower.call(cmd.Kill(select=only(task)))
    _, complaint = await promptly(child.communicate())
    assert (child.returncode, b"has ended, and its shell with it" in complaint) == (1, True)


async def test_a_plain_shutdown_spares_the_shell_of_an_ended_task(tower, task, command):
    await tower.call(cmd.Kill(select=only(task)))
    child = await opened(command)
    with pytest.raises(SandtowerError, match="1 open shell"):
        await tower.call(cmd.Shutdown())
    assert (await promptly(child.communicate(b"echo still\n")))[0] == b"still\n"
    await tower.call(cmd.Shutdown())
    await eventually(lambda: not tower.home.socket.exists(), "the supervisor to leave")
