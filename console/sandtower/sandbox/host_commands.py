"""Running another program on this machine, such as pip, and reading what it prints."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.core.text import one_line
from sandtower.sandbox.api import Progress


class CommandFailed(SandtowerError):
    """The program could not start, or exited with an error. `output` is what it printed."""

    code = "image"

    def __init__(self, output: Sequence[str]) -> None:
        super().__init__(last_error(output))
        self.output = output


def last_error(output: Sequence[str]) -> str:
    """The line in which pip, apt or debootstrap says what went wrong."""
    errors = [line for line in output if line.startswith(("E: ", "ERROR: "))]
    line = (errors or output or ["no reason given"])[-1]
    return one_line(line.removeprefix("E: ").removeprefix("ERROR: "), 300).rstrip(".")


async def run_command(
    command: Sequence[str | Path],
    on_line: Progress = lambda _: None,
    environ: Mapping[str, str] | None = None,
) -> list[str]:
    """The lines that a program prints. Cancelling ends it, and all that it started."""
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env={**os.environ, **(environ or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
            limit=1 << 20,
        )
    except OSError as error:
        raise CommandFailed([f"Cannot run {command[0]}: {error.strerror}"]) from error
    assert process.stdout is not None
    output = []
    try:
        async for data in process.stdout:
            if line := data.decode(errors="replace").strip():
                output.append(line)
                on_line(line)
    except BaseException:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    finally:
        status = await process.wait()
    if status:
        raise CommandFailed(output)
    return output
