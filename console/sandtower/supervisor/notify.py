"""Running the user's notify command when a request waits."""

import asyncio
import contextlib
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE

from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted
from sandtower.core.racing import Background
from sandtower.core.requests import Request
from sandtower.core.spec import Credentials
from sandtower.core.text import one_line
from sandtower.supervisor.ledger import Ledger

_PATIENCE = 30.0
_AT_ONCE = 4


class Notifier:
    """Runs notify commands, a few at a time, and notes in the transcript when one fails."""

    def __init__(self, ledger: Ledger, background: Background) -> None:
        self._ledger = ledger
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._background = background

    def notify(self, command: Sequence[str], request: Request, credentials: Credentials) -> None:
        if command:
            self._background.start(self._notify(command, request, credentials))

    async def _notify(
        self, command: Sequence[str], request: Request, credentials: Credentials
    ) -> None:
        try:
            async with self._turns:
                status = await _run(command, request, credentials.variables())
            problem = f"exited with status {status}" if status else None
        except TimeoutError:
            problem = f"took over {_PATIENCE:.0f} s"
        except OSError as error:
            problem = f"could not start: {error.strerror}"
        if problem:
            text = f"The notify command {one_line(command[0])} {problem}."
            with contextlib.suppress(SandtowerError):
                self._ledger.emit(Noted(task=request.task, text=text, level="warning"))


async def _run(command: Sequence[str], request: Request, environ: dict[str, str]) -> int:
    about = {
        "SANDTOWER_REQUEST": request.id,
        "SANDTOWER_KIND": request.kind,
        "SANDTOWER_SHA256": request.sha256,
        "SANDTOWER_TASK": request.task,
        "SANDTOWER_TASK_NAME": one_line(request.task_name),
    }
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={**environ, **about}
    )
    try:
        async with asyncio.timeout(_PATIENCE):
            await process.communicate(request.content.encode())
            return await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
