"""A block's main process, as its warden starts it."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import select
import sys

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import ANSWERS, AT_GATE, GATE

_WARMING_SECONDS = 5.0


class Child:
    """With `gated`, its script is not there yet, and `sitecustomize` holds it until `release`."""

    def __init__(
        self,
        script: str,
        folder: str,
        environment: dict[str, str],
        gated: bool = False,
        answers: int | None = None,
    ) -> None:
        self.order = script, folder, environment
        self.output, theirs = os.pipe()
        gate, self._gate = os.pipe()
        try:
            self.pid = os.fork()
            if not self.pid:
                _become_block(
                    *self.order, theirs, {GATE: gate if gated else None, ANSWERS: answers}
                )
        except OSError:
            self._close()
            raise
        finally:
            os.close(theirs)
            os.close(gate)
        os.set_blocking(self.output, False)

    def reaches_gate(self) -> bool:
        spoke = select.select([self.output], [], [], _WARMING_SECONDS)[0]
        return bool(spoke) and os.read(self.output, 64) == AT_GATE

    def release(self) -> bool:
        """False if it was killed or stopped at the gate."""
        if proc.field(proc.status(self.pid), "State") in ("T", "Z"):
            return False
        try:
            return bool(os.write(self._gate, AT_GATE))
        except BrokenPipeError:
            return False

    def send(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._gate, data) :]

    def discard(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._close()

    def _close(self) -> None:
        os.close(self.output)
        os.close(self._gate)


def _become_block(
    script: str, folder: str, environment: dict[str, str], output: int, pipes: dict[int, int | None]
) -> None:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number, pipe in pipes.items():
            if pipe is not None:
                os.dup2(pipe, number)
        os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        # Within the sandbox, blocks are the first to be killed for memory and the last to be run.
        proc.write_own("oom_score_adj", "1000")
        os.nice(10)
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o755)
        os.chdir(folder)
        command = [*_interpreter(script), script]
        os.execve(command[0], command, {**os.environ, **environment, "PWD": folder})
    except (OSError, ValueError) as error:
        os.write(2, f"The block could not start: {error}\n".encode())
    finally:
        os._exit(126)


def _interpreter(script: str) -> list[str]:
    if script.endswith(".py"):
        return [sys.executable]
    # A folder that a block can write must not supply the shell.
    folders = [*os.environ["PATH"].split(":"), "/bin"]
    trusted = [f for f in folders if f.startswith("/") and not os.access(f, os.W_OK)]
    shells = [f"{folder}/{name}" for name in ("bash", "sh") for folder in trusted]
    return [next((shell for shell in shells if os.access(shell, os.X_OK)), "/bin/sh")]
