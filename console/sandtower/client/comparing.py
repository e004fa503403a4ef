"""Which of a task's files differ, found without downloading them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from sandtower.client.connection import Connection
from sandtower.client.files import TaskFiles
from sandtower.client.spool import Spool
from sandtower.workspace.changes.comparison import SnapshotComparison


@contextlib.asynccontextmanager
async def changed_files(
    connection: Connection, task: str
) -> AsyncIterator[tuple[TaskFiles, list[str]]]:
    """The files that a task made or changed, and warnings about those that are left out."""
    async with compared(connection, task, None, ignored=False) as (files, comparison, _):
        paths = {change.new.path for change in comparison.changes if change.new}
        yield files.only(paths), comparison.warnings("Without --changed, every file is there.")


@contextlib.asynccontextmanager
async def compared(
    connection: Connection, task: str, turn: int | None, ignored: bool
) -> AsyncIterator[tuple[TaskFiles, SnapshotComparison, Spool]]:
    """Reads no file but the inputs' ignore rules and indexes."""
    async with contextlib.AsyncExitStack() as held:
        hold = held.enter_async_context
        after = await hold(await TaskFiles.open(connection, task, turn=turn))
        before = inputs = await hold(await TaskFiles.open(connection, task, "inputs"))
        if turn:
            before = await hold(await TaskFiles.open(connection, task, turn=turn - 1))
        spool = held.enter_context(contextlib.closing(Spool(after)))
        comparison = await asyncio.to_thread(
            SnapshotComparison, inputs.entries, before.entries, after.entries
        )
        await spool.fetch(await asyncio.to_thread(comparison.rule_files))
        await asyncio.to_thread(comparison.sift, spool.read, ignored)
        yield after, comparison, spool
