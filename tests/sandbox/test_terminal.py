"""The operator's shell, on a real pseudo-terminal and on pipes."""

import asyncio
import os
import pty
import subprocess
import sys
import termios

import pytest

from sandtower.protocol.commands import ShellTarget
from tests.support.sandboxes import Running
from tests.support.waiting import DEADLINE, eventually

OPEN = (
    "import sys; from sandtower.protocol.commands import ShellTarget;"
    "from sandtower.sandbox.backends.docker.terminal import open_shell;"
    "sys.exit(open_shell(ShellTarget.model_validate_json(sys.argv[1])))"
)


@pytest.fixture
def command(yard, sandbox):
    target = ShellTarget(
        engine=yard.engine.address, container=sandbox.name, environment={"A": "b"}, throwaway=False
    )
    return [sys.executable, "-c", OPEN, target.model_dump_json()]


async def test_piped_commands_run_as_the_codes_user(command):
    script = "echo $(id -u):$(id -g) $PWD $A; echo problem >&2; sleep 0.2; (exit 7)\n"
    done = await asyncio.to_thread(
        subprocess.run, command, input=script, capture_output=True, text=True, timeout=DEADLINE
    )
    assert (done.stdout, done.stderr) == ("10001:19999 /workspace b\n", "problem\n")
    assert done.returncode == 7


async def test_a_terminal_gets_its_size_and_ctrl_c_and_is_restored(sandbox, command):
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
        return any((p.role, p.command) == ("shell", "sleep 999") for p in await sandbox.processes())

    try:
        await eventually(lambda: b"sandbox:/workspace$" in screen, "the prompt")
        await eventually(lambda: has_size(b"30 100"))
        termios.tcsetwinsize(theirs, (40, 120))
        await eventually(lambda: has_size(b"40 120"))
        os.write(ours, b"sleep 999\r")
        await eventually(sleeping)
        await (await Running.start(sandbox, "echo ready; sleep 1000", "sh")).time_out()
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
