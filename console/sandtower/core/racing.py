"""Ways of waiting that cancellation would otherwise spoil, and that leave nothing running."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

# A user's team may ignore cancellation. It must not hold up its task's end for ever.
_PATIENCE = 20.0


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


def abandon(future: asyncio.Future[Any]) -> None:
    """Cancel work whose result, or error, no longer matters, without waiting for it."""
    future.cancel()
    future.add_done_callback(drop_error)


def drop_error(future: asyncio.Future[Any]) -> None:
    """A done-callback for work whose failure may rightly go unread."""
    if not future.cancelled():
        future.exception()
