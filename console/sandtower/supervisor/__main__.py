"""Becoming a home's one supervisor. `client.launch` starts this.

The starter reads stdout until it closes. Silence means that a supervisor listens now, this one or
another; anything printed is the reason why none does.
"""

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from sandtower.core.errors import SandtowerError
from sandtower.settings.home import Home, unwritable

# A live task takes up to ten, and macOS allows no more than 10,240.
_DESCRIPTORS = 10240 if sys.platform == "darwin" else 1 << 17
_LONGEST_LOG = 1 << 20
_PATIENCE = 50.0


def main() -> None:
    home = Home(Path(sys.argv[1]), Path(sys.argv[2]))
    if os.fork():
        os._exit(0)
    try:
        lock = FileLock(home.lock, mode=0o600)
        if _take(lock, home):
            _raise_descriptor_limit()
            asyncio.run(_supervise(home))
    except SandtowerError as error:
        print(error)
    except OSError as error:
        print(unwritable(home.data, error))


def _take(lock: FileLock, home: Home) -> bool:
    """False if another supervisor serves the home. Waits for one that is starting or leaving."""
    for _ in range(int(_PATIENCE / 0.05)):
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=0.05, poll_interval=0.05)
            return True
        with socket.socket(socket.AF_UNIX) as knock:
            if knock.connect_ex(str(home.socket)) == 0:
                return False
    raise SandtowerError(f"Another supervisor holds {home.lock} but does not answer.")


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _supervise(home: Home) -> None:
    # Imported only once the lock is won, so that the loser of a race leaves at once.
    from sandtower.supervisor.mending.replacing import refuse_if_lost
    from sandtower.supervisor.server import listening
    from sandtower.supervisor.supervisor import open_supervisor

    refuse_if_lost(home)
    # A command that comes once it no longer listens waits for the lock, and starts the next one.
    async with open_supervisor(home) as supervisor, listening(supervisor):
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, supervisor.leave, True)
        loop.add_signal_handler(signal.SIGHUP, lambda: None)
        _detach(home.log)
        _collect_less_often()
        await supervisor.run()
    # Now, rather than after threads that a user's team may never end. Clients see their sockets
    # close at the moment the lock is free.
    os._exit(0)


def _collect_less_often() -> None:
    """By default the timers of a large fleet pass for long-lived, and set off full collections."""
    gc.set_threshold(20_000, 5, 1)


def _detach(log: Path) -> None:
    overlong = log.exists() and log.stat().st_size > _LONGEST_LOG
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if overlong else 0)
    descriptor = os.open(log, flags, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
    os.close(descriptor)
    logging.basicConfig(format="%(asctime)s %(name)s %(message)s", level=logging.WARNING)


if __name__ == "__main__":
    main()
