"""Two ways of waiting that cancellation would otherwise spoil."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish `work` however often this task is cancelled, and only then be cancelled."""
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        _forget(task)
        raise cancelled
    return task.result()


async def first_of(*rivals: Coroutine[Any, Any, T]) -> T:
    """The result of the first to finish, or of the first named in a tie. Cancels the rest."""
    tasks = [asyncio.create_task(rival) for rival in rivals]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            abandon(task)


def abandon(task: asyncio.Future[Any]) -> None:
    """Cancel a task whose result, or error, no longer matters."""
    task.cancel()
    task.add_done_callback(_forget)


def _forget(task: asyncio.Future[Any]) -> None:
    if not task.cancelled():
        task.exception()
