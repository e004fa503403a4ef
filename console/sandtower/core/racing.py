"""Ways of waiting that cancellation would otherwise spoil, and that leave nothing running."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, Self, TypeVar

from sandtower.core.errors import SandtowerError

T = TypeVar("T")

# A user's team may ignore cancellation. It must not hold up its task's end for ever.
_PATIENCE = 20.0


class Background:
    """A group of tasks that lasts until it is closed, which cancels those that still run.

    Unlike `asyncio.TaskGroup`, one task's failure cancels no other, and any task may close the
    group. A SandtowerError is for whoever awaits the task. Any other error is also logged.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that is started after the close is cancelled before it begins."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        if self._closed:
            task.cancel()
        return task

    async def close(self) -> None:
        self._closed = True
        await cancel_all(self._tasks)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, SandtowerError):
            logging.getLogger(__name__).error("in the background", exc_info=error)


async def first_of(*contenders: Awaitable[T]) -> T:
    """The result or the error of the first to finish. A tie goes to the earlier argument."""
    futures = [asyncio.ensure_future(contender) for contender in contenders]
    try:
        done, _ = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(futures)
    return next(future for future in futures if future in done).result()


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish `work` however often this task is cancelled, and only then be cancelled."""
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        drop_error(task)
        raise cancelled
    return task.result()


async def cancel_all(futures: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel each once, wait for their clean-up, and drop their errors."""
    futures = list(futures)
    for future in futures:
        future.add_done_callback(drop_error)
        if not (isinstance(future, asyncio.Task) and future.cancelling()):
            future.cancel()
    if unfinished := [future for future in futures if not future.done()]:
        await asyncio.wait(unfinished, timeout=_PATIENCE)


def drop_error(future: asyncio.Future[Any]) -> None:
    """A done-callback for work whose failure may rightly go unread."""
    if not future.cancelled():
        future.exception()
