"""The console in a real terminal."""

import asyncio
import contextlib
import os
import subprocess
import sys
import termios

from tests.support.endpoint import python
from tests.support.waiting import eventually

# Makes the terminal its controlling one, as a login does, so that closing it sends SIGHUP.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
# With no controlling terminal, nothing sends SIGHUP.
NO_LOGIN = LOGIN.replace("os.login_tty(0)", "os.setsid(); os.dup2(0, 1); os.dup2(0, 2)")
# At this size the console would show one pane at a time.
STALE_SIZE = {"COLUMNS": "80", "LINES": "24"}


class Terminal:
    def __init__(self, environ, login=LOGIN):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (36, 120))
        command = [sys.executable, "-c", login, sys.executable, "-m", "sandtower"]
        environ = {**environ, "TERM": "xterm", **STALE_SIZE}
        self.process = subprocess.Popen(command, stdin=slave, env=environ)
        os.close(slave)
        self.output = b""
        os.set_blocking(self._master, False)
        asyncio.get_running_loop().add_reader(self._master, self._read)

    def _read(self):
        with contextlib.suppress(OSError):
            self.output += os.read(self._master, 1 << 16)

    async def send(self, keys, then):
        self.output = b""
        os.write(self._master, keys.encode())
        await self.shows(then)

    async def shows(self, text):
        try:
            await eventually(lambda: text.encode() in self.output, f"{text!r} on the terminal")
        except AssertionError as error:
            error.add_note(f"Status {self.process.poll()}, last output {self.output[-2000:]!r}")
            raise

    def close(self):
        asyncio.get_running_loop().remove_reader(self._master)
        os.close(self._master)


async def test_paste_editor_shell_and_a_closed_terminal(tower, tmp_path):
    editor = tmp_path / "my editor"
    editor.write_text("#!/bin/sh\necho 'print(6 * 7)' > \"$1\"\n")
    editor.chmod(0o700)
    task = await tower.start(python("print(1)"), python("print(2)"), approve="ask")
    first = await tower.request(task)
    terminal = Terminal({**tower.environ, "VISUAL": f"'{editor}'"})
    try:
        await terminal.shows("\x1b]2;(1 approval) Sandtower\x07")
        await terminal.send("3yyy", then="● armed")
        await terminal.send("\x1b[200~yyy\x1b[201~", then="● armed")
        assert await tower.request(task) == first

        await terminal.send("\x05", then="as edited?")
        await asyncio.sleep(0.6)  # the quiet that the question asks for
        await terminal.send("y", then="Approved request")
        assert (await eventually(lambda: tower.blocks(task)))[0].output == "42\n"

        await terminal.send("1s", then="/workspace$")
        await terminal.send("echo $((40 + 2)) by $(id -u)\r", then="42 by 10001")
        await terminal.shows("/workspace$")
        await terminal.send("exit\r", then="Approvals")
        await terminal.send("?", then="Keys")
    finally:
        terminal.close()
        await eventually(lambda: terminal.process.poll() is not None, "the console to end")
    assert (await tower.request(task)).content.strip() == "print(2)"


async def test_a_throwaway_shell_begins_on_a_line_of_its_own(tower):
    await tower.ended(await tower.start("hello", name="over"))
    terminal = Terminal(tower.environ)
    try:
        await terminal.shows("over")
        await terminal.send("s", then="/workspace$")
        assert b"are not kept.\r\n" in terminal.output.split(b"/workspace$")[0]
        await terminal.send("exit 3\r", then="Tasks")
        await terminal.send("?", then="Keys")
    finally:
        terminal.close()
        await eventually(lambda: terminal.process.poll() is not None, "the console to end")


async def test_the_console_ends_with_its_terminal_though_no_signal_comes(tower):
    terminal = Terminal(tower.environ, NO_LOGIN)
    try:
        await terminal.shows("slots")
        terminal.close()
        await eventually(lambda: terminal.process.poll() is not None, "the console to end")
    finally:
        terminal.process.kill()
        terminal.process.wait()
