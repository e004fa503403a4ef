"""More ways to run the command: in the background, and on a terminal."""

import asyncio
import contextlib
import os
import pty
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.tower import Tower
from tests.support.waiting import DEADLINE, until


class Running:
    def __init__(self, process, folder):
        self.process = process
        self._folder = folder

    @property
    def stdout(self):
        return (self._folder / "out").read_text()

    @property
    def stderr(self):
        return (self._folder / "err").read_text()

    def prints(self, text):
        def seen():
            ended = self.process.poll() is not None
            printed = self.stdout + self.stderr
            assert text in printed or not ended, printed
            return text in printed

        until(seen, repr(text))

    def ends(self, status=0):
        assert self.process.wait(DEADLINE) == status, self.stdout + self.stderr
        assert "Traceback" not in self.stderr, self.stderr


class Driver(Tower):
    def scripted(self, *steps):
        """The arguments of `run` for one task whose model takes these steps."""
        prompt = self.endpoint.script(f"task {os.urandom(4).hex()}", *steps)
        return "run", prompt, "--base-url", self.endpoint.url

    def detached(self, *steps, flags=("--approve", "auto")):
        return self.json(*self.scripted(*steps), *flags, "--detach")[0]["id"]

    def until_state(self, task, *states):
        return asyncio.run(self.reaches(task, *states))

    def pending(self, task):
        return asyncio.run(self.request(task))

    def refused(self, *arguments, status=2, **options):
        """The error, after checking that it is all there is, and short."""
        done = self.cli(*arguments, status=status, **options)
        assert done.stdout == ""
        assert 1 <= len(done.stderr.splitlines()) <= 2, done.stderr
        return done.stderr

    def answering(self, answer, *arguments, **options):
        """Run with a terminal as stdin, on which `answer` has been typed."""
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, f"{answer}\n".encode())
            return self.cli(*arguments, stdin=terminal, **options)
        finally:
            os.close(keyboard)
            os.close(terminal)

    def interrupted_at_the_question(self, *arguments):
        """Run with a terminal as stdin, and press Ctrl+C in place of an answer."""
        keyboard, terminal = pty.openpty()
        try:
            with self.background(*arguments, stdin=terminal) as running:
                running.prints("[y/N]")
                running.process.send_signal(signal.SIGINT)
                running.ends(130)
        finally:
            os.close(keyboard)
            os.close(terminal)

    def shown_on_terminal(self, *arguments):
        """Run with a terminal as stdout, and return the first few lines that reached it."""
        screen, terminal = pty.openpty()
        try:
            command = [sys.executable, "-m", "sandtower", *arguments]
            subprocess.run(command, env=self.environ, stdout=terminal, check=True, timeout=DEADLINE)
            shown = b""
            while not shown.endswith(b"\n"):
                shown += os.read(screen, 4096)
            return shown.decode()
        finally:
            os.close(screen)
            os.close(terminal)

    @contextlib.contextmanager
    def background(self, *arguments, stdin=subprocess.DEVNULL):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
                process = subprocess.Popen(
                    [sys.executable, "-m", "sandtower", *map(str, arguments)],
                    env=self.environ,
                    stdin=stdin,
                    stdout=out,
                    stderr=err,
                    # A test run that a shell put in the background has SIGINT ignored.
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                )
            try:
                yield Running(process, folder)
            finally:
                process.kill()
                process.wait()


def left_behind(client, task):
    label = {"label": f"sandtower.task={task}"}
    return client.api.containers(all=True, filters=label) + client.volumes.list(filters=label)
