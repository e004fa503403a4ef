"""A process for host code, from the supervisor's side."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from typing import Any, Self

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials
from sandtower.teams.usercode.link import CallLink, Handlers, LinkClosed


class ChildDied(Exception):
    """The process ended while it was needed. The text says how."""


class ChildProcess:
    """A process that runs the user's code, and the link over which it is called."""

    def __init__(
        self, process: asyncio.subprocess.Process, link: CallLink, serving: asyncio.Task[None]
    ) -> None:
        self._process = process
        self._link = link
        self._killed = False
        self._serving = serving

    @classmethod
    async def start(
        cls, module: str, folder: str, credentials: Credentials, handlers: Handlers
    ) -> Self:
        """Run `module` in `folder`, with the submitter's environment and no other."""
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            # -P: a file such as json.py in the user's folder must not replace a module of ours.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module, str(theirs.fileno())),
                cwd=folder,
                env=credentials.variables(),
                stdin=asyncio.subprocess.PIPE,  # the child ends itself when this pipe closes
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except BaseException as error:
            writer.close()
            if not isinstance(error, OSError):
                raise
            raise SandtowerError(
                f"Cannot run host code in {folder}: {error.strerror}. Restore it, then resume.",
                "host_code",
            ) from error
        finally:
            theirs.close()
        link = CallLink(reader, writer)
        return cls(process, link, asyncio.create_task(link.serve(handlers, share_errors=False)))

    @property
    def alive(self) -> bool:
        return not self._serving.done()

    async def call(self, method: str, *arguments: Any) -> Any:
        try:
            return await self._link.call(method, *arguments)
        except LinkClosed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 2)
            await self.close()
            status = self._process.returncode or 0
            how = f"exited with status {status}" if status >= 0 else f"got signal {-status}"
            raise ChildDied(how) from None

    async def close(self) -> None:
        """End the process and those that it started."""
        if not self._killed:  # only once, since another process may be given the id later
            self._killed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        await self._process.wait()
        self._serving.cancel()
        await asyncio.wait([self._serving])
