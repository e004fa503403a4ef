"""Reaching the back end from this process, for the commands that need no supervisor."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable
from typing import TYPE_CHECKING, TypeVar

from sandtower.settings.backend import open_home_backend
from sandtower.settings.home import Home

if TYPE_CHECKING:
    from sandtower.reaper.reaper import Reaper

T = TypeVar("T")


def run_with_cleanup(work: Awaitable[T]) -> T:
    """For work that makes containers or images: SIGTERM lets it clean up, as Ctrl+C does."""

    async def cancellable() -> T:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await work

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None


@contextlib.asynccontextmanager
async def open_reaper(home: Home) -> AsyncIterator["Reaper"]:
    from sandtower.reaper.reaper import Reaper

    async with open_home_backend(home) as backend:
        yield Reaper(backend, home.rescued)
