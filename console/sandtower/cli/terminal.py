"""Joins a shell's byte stream to this process's terminal, or to its pipes."""

import asyncio
import contextlib
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator

from sandtower.cli import output
from sandtower.cli.holdups import telling_of_holdups
from sandtower.client.connection import Connection
from sandtower.core.racing import Background
from sandtower.core.readings import TerminalSize
from sandtower.core.units import KIB
from sandtower.protocol.commands import OpenShell, ShellReady
from sandtower.protocol.streams import ByteStream, Lane

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_TICK = 0.1
# Plain colours, a visible cursor, and no mouse or paste reports, whatever ran last.
_SANE_SCREEN = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l"


async def run_shell(connection: Connection, task: str) -> int:
    """Returns the shell's exit status."""
    interactive = os.isatty(_STDIN) and os.isatty(_STDOUT)
    term = os.environ.get("TERM", "xterm") if interactive else None
    async with connection.stream(OpenShell(task=task, term=term)) as (stream, status):
        async with telling_of_holdups(connection):
            ready = await stream.read()
        if ready is None:
            return await status  # which raises the reason
        if ShellReady.model_validate_json(ready.data).throwaway:
            # The console relays stderr, which would bring this to the terminal after the prompt.
            tell = output.show if interactive else output.note
            tell("This is a throwaway sandbox. Changes made here are not kept.")
        sys.stdout.flush()
        with _raw_mode() if interactive else contextlib.nullcontext():
            async with Background() as sending:
                sending.start(_send_input(stream))
                if interactive:
                    sending.start(_send_sizes(stream))
                try:
                    while piece := await stream.read():
                        _write(_STDERR if piece.lane == Lane.ERRORS else _STDOUT, piece.data)
                except BrokenPipeError:
                    return 1
        return await status


async def _send_input(stream: ByteStream) -> None:
    # In a thread, because the loop cannot watch a plain file. It never reads unless there is input,
    # so no key that is meant for the console is taken after the shell has ended.
    with contextlib.suppress(OSError):
        while True:
            readable, _, _ = await asyncio.to_thread(select.select, [_STDIN], [], [], _TICK)
            if readable:
                if not (data := os.read(_STDIN, 64 * KIB)):
                    break
                await stream.write(data)
    await stream.write(b"")


async def _send_sizes(stream: ByteStream) -> None:
    resized = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, resized.set)
    while True:
        resized.clear()
        columns, rows = os.get_terminal_size(_STDOUT)
        size = TerminalSize(rows=rows, columns=columns)
        await stream.write(size.model_dump_json().encode(), Lane.CONTROL)
        await resized.wait()


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        data = data[os.write(descriptor, data) :]


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    """Every key goes to the sandbox's terminal, Ctrl+C too."""
    saved = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(OSError, termios.error):
            _write(_STDOUT, _SANE_SCREEN)
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, saved)
