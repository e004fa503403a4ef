"""The operator's shell in a sandbox, on this process's terminal or its piped stdin."""

import asyncio
import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator

from docker.errors import APIError

from sandtower.core.errors import SandboxLost
from sandtower.core.racing import abandon
from sandtower.core.units import KIB
from sandtower.protocol.commands import ShellTarget
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.handle import Handle
from sandtower.sandbox.backends.docker.streams import STDERR, STDOUT, Stream
from sandtower.sandbox.runtime import users

_STDIN = 0
_TICK = 0.1
# No start-up file is read, since any block could have written it.
_SHELL = f"cd {WORKSPACE}; command -v bash >/dev/null && exec bash --norc --noprofile; exec sh"
# Plain colours, a visible cursor, and no mouse or paste reports, whatever ran last.
_SANE_SCREEN = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l"


def open_shell(target: ShellTarget) -> int:
    """Blocks until the shell ends, and returns its exit status."""
    sys.stdout.flush()
    return asyncio.run(_session(target))


async def _session(target: ShellTarget) -> int:
    interactive = os.isatty(_STDIN) and os.isatty(STDOUT)
    environment = {**target.environment, "PS1": r"sandbox:$PWD\$ ", "HISTFILE": ""}
    if interactive:
        environment["TERM"] = os.environ.get("TERM", "xterm")
    with contextlib.closing(await Engine.connect(target.engine)) as engine:
        handle, user = Handle(engine, target.container), users.code_user(users.SHELL_GROUP)
        execution, stream = await handle.spawn(["sh", "-c", _SHELL], user, environment, interactive)
        with contextlib.closing(stream), _raw_mode() if interactive else contextlib.nullcontext():
            helpers = [asyncio.create_task(_send_input(stream))]
            if interactive:
                helpers.append(asyncio.create_task(_follow_size(engine, execution)))
            try:
                await _show_output(stream, interactive)
            except BrokenPipeError:
                return 1
            finally:
                for helper in helpers:
                    abandon(helper)
        return await _exit_status(handle, execution)


async def _send_input(stream: Stream) -> None:
    # In a thread, because the loop cannot watch a plain file. It never reads unless there is input,
    # so no key that is meant for the console is taken after the shell has ended.
    with contextlib.suppress(OSError):
        while True:
            if (await asyncio.to_thread(select.select, [_STDIN], [], [], _TICK))[0]:
                if not (data := os.read(_STDIN, 64 * KIB)):
                    break
                await stream.write(data)
    await stream.end_input()


async def _show_output(stream: Stream, interactive: bool) -> None:
    if interactive:
        while data := await stream.read_raw():
            _write(STDOUT, data)
    else:
        while frames := await stream.read_frames():
            for kind, payload in frames:
                _write(STDOUT if kind == STDOUT else STDERR, payload)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        data = data[os.write(descriptor, data) :]


async def _follow_size(engine: Engine, execution: str) -> None:
    """Polled, since only a main thread may handle SIGWINCH."""
    known = None
    while True:
        if (size := os.get_terminal_size(STDOUT)) != known:
            with contextlib.suppress(APIError):
                await engine.call(engine.api.exec_resize, execution, size.lines, size.columns)
                known = size
        await asyncio.sleep(_TICK)


async def _exit_status(handle: Handle, execution: str) -> int:
    for _ in range(50):
        found = await handle.call(handle.engine.api.exec_inspect, execution)
        if not found["Running"] and found["ExitCode"] is not None:
            return int(found["ExitCode"])
        await asyncio.sleep(_TICK)
    raise SandboxLost("The connection to the shell was lost. Open it again.")


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    """Every key goes to the sandbox's terminal, Ctrl+C too."""
    saved = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(OSError, termios.error):
            _write(STDOUT, _SANE_SCREEN)
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, saved)
