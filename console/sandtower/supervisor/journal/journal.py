"""The journal's one writer. Queries are the functions beside it, which others pass in by name."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import aiofiles
import aiofiles.os

from sandtower.core.advice import PRUNE
from sandtower.core.errors import DiskFull, SandtowerError
from sandtower.core.units import MIB
from sandtower.settings.home import require_room
from sandtower.supervisor.journal import schema
from sandtower.workspace.flushing import flush_descriptor

P = ParamSpec("P")
T = TypeVar("T")

Change = Callable[[sqlite3.Connection], None]

_RESERVE = 2 * MIB
_PAGES_AT_ONCE = 500  # given back to the file system between two turns of the event loop


class Journal:
    """Commits on the event loop, so that a change and its telling are one step.

    A commit only appends to SQLite's write-ahead log, which survives a crash of this process. All
    that waits for the disk is done in a thread: `flush`, which a power cut calls for, and `tend`.
    """

    def __init__(self, path: Path, db: sqlite3.Connection, counters: dict[str, int]) -> None:
        self.error: str | None = None
        self._path = path
        self._db = db
        self._counters = counters
        # It is given up when the disk fills, so that tasks can still record their end.
        self._reserve = _reserve_of(path)
        self._reserved = False
        self._reserving = asyncio.Lock()
        self._disk = ThreadPoolExecutor(1, "journal")
        # Threads of its own, so that a kill finds its task however many files are being copied.
        self._readers = ThreadPoolExecutor(thread_name_prefix="journal-read")
        # Commits are counted, and these are the last that was flushed and the last checkpointed.
        self._commits = self._flushed = self._checkpointed = 0

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        try:
            require_room(path.parent)
        except DiskFull:
            _reserve_of(path).unlink(missing_ok=True)  # room enough to start, and to prune
        with contextlib.closing(schema.open_for_writing(path)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            # Some builds overwrite all that is deleted, for which a full disk has no room.
            db.execute("PRAGMA secure_delete = FAST")
            db.execute("PRAGMA wal_autocheckpoint = 10000")  # only if `tend` never catches up
            journal = cls(path, db, dict(db.execute("SELECT name, value FROM counters")))
            with journal._disk, journal._readers:
                yield journal
        if not journal._reserved:
            # As much as fits, since the next start may find the disk fuller still.
            with contextlib.suppress(OSError):
                _reserve_of(path).write_bytes(os.urandom(_RESERVE))

    def next(self, counter: str) -> int:
        self._counters[counter] += 1
        return self._counters[counter]

    def write(self, *changes: Change) -> None:
        """All of the changes, or none."""
        try:
            with self._naming_damage(), self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for change in changes:
                    change(self._db)
                self._db.executemany(
                    "UPDATE counters SET value = ?2 WHERE name = ?1", self._counters.items()
                )
        except sqlite3.OperationalError as error:
            raise self.failed(str(error)) from error
        self._commits += 1

    def query_now(
        self,
        query: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a short query at once, so that nothing can change between it and what follows."""
        with self._naming_damage():
            return query(self._db, *args, **kwargs)

    async def query_in_thread(
        self,
        query: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a query that may be long in a thread, on a connection of its own."""

        def run() -> T:
            with (
                self._naming_damage(),
                contextlib.closing(schema.open_for_reading(self._path)) as db,
            ):
                db.execute("BEGIN")
                return query(db, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def flush(self) -> None:
        """Wait until all that has been committed would survive a power cut."""
        if self._flushed < self._commits:
            await self._on_disk(self._flush_log, self._commits)

    async def tend(self) -> None:
        """Move the log's pages into the database, and take the reserve back when there is room."""
        await self.make_room()
        if self._checkpointed < self._commits:
            self._checkpointed = self._commits
            await self._on_disk(self._checkpoint)

    async def shrink(self) -> None:
        """Give the pages that were freed back to the file system."""
        with contextlib.suppress(sqlite3.OperationalError):  # a full disk can wait for that
            for _ in range(0, self.query_now(_free_pages), _PAGES_AT_ONCE):
                self._db.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
                await asyncio.sleep(0)
        await self._on_disk(self._checkpoint)
        with contextlib.suppress(sqlite3.OperationalError):
            # Emptying the log locks out writers, so it is done here, once its pages have been
            # moved. It must not wait for readers.
            self._db.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); "
                "PRAGMA busy_timeout = 5000;"
            )

    def require_room(self) -> None:
        """After a failed write, nothing new starts until `make_room` has succeeded."""
        if self.error is not None:
            raise SandtowerError(self.error, "journal")

    async def make_room(self) -> None:
        """Set the reserve aside, unless it is. Raises if it does not fit on the disk."""
        async with self._reserving:
            if not self._reserved:
                try:
                    await self._write_reserve()
                except OSError as error:
                    raise self.failed(error.strerror or str(error)) from error
                self._reserved, self.error = True, None

    def failed(self, cause: str) -> SandtowerError:
        self._reserve.unlink(missing_ok=True)  # at once, since the very next write may need it
        self._reserved = False
        self.error = (
            f"The journal cannot be written ({cause}), so no code runs. "
            f"Free space on the disk of Sandtower's home, or run {PRUNE}, then resume."
        )
        return SandtowerError(self.error, "journal")

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if schema.is_damage(error):
                raise schema.explained(self._path, error) from error
            raise

    async def _write_reserve(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if await aiofiles.os.path.getsize(self._reserve) >= _RESERVE:
                return
        # Taking back the very space that was given up would leave none even for a prune.
        if (await asyncio.to_thread(shutil.disk_usage, self._path)).free < 2 * _RESERVE:
            raise self.failed("the disk is full")
        async with aiofiles.open(self._reserve, "wb") as file:
            # Random, so that a compressing file system really sets the space aside.
            await file.write(await asyncio.to_thread(os.urandom, _RESERVE))

    async def _on_disk(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            with self._naming_damage():
                await asyncio.get_running_loop().run_in_executor(self._disk, work, *arguments)
        except (OSError, sqlite3.OperationalError) as error:
            raise self.failed(str(error)) from error

    def _flush_log(self, wanted: int) -> None:
        """Just what SQLite adds to a commit under `synchronous = FULL`. One serves all who wait."""
        if self._flushed < wanted:
            commits = self._commits
            with schema.log_of(self._path).open("rb") as log:
                flush_descriptor(log.fileno())
            self._flushed = commits

    def _checkpoint(self) -> None:
        with contextlib.closing(schema.connect(self._path, "mode=rw")) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _reserve_of(path: Path) -> Path:
    return path.with_suffix(".reserve")


def _free_pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])
