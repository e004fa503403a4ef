"""Writing the journal: one transaction for each change, from the event loop alone."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sandtower.core.errors import SandtowerError
from sandtower.core.units import MIB
from sandtower.supervisor.journal.schema import open_for_reading, open_for_writing

P = ParamSpec("P")
T = TypeVar("T")

_RESERVE = 2 * MIB


class Journal:
    """A reserve file is given up when the disk fills, so that tasks can still record their end."""

    def __init__(self, path: Path) -> None:
        self.db = open_for_writing(path)
        self.error: str | None = None
        self._path = path
        self._reserve = path.with_suffix(".reserve")
        self._durable: bool | None = None
        self._counters = dict(self.db.execute("SELECT name, value FROM counters"))
        with contextlib.suppress(SandtowerError):
            self._keep_reserve()

    def next(self, counter: str) -> int:
        self._counters[counter] += 1
        return int(self._counters[counter])

    @contextlib.contextmanager
    def writing(self, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Any commit survives a crash of this process. A `durable` one survives a power cut."""
        try:
            if durable != self._durable:
                self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self.db:
                self.db.execute("BEGIN IMMEDIATE")
                yield self.db
                self.db.executemany(
                    "UPDATE counters SET value = ?2 WHERE name = ?1", self._counters.items()
                )
        except sqlite3.OperationalError as error:
            raise self.failed(str(error)) from error

    async def read(
        self,
        query: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a query that may be long in a thread, on a connection of its own."""

        def run() -> T:
            with contextlib.closing(open_for_reading(self._path)) as db:
                db.execute("BEGIN")
                return query(db, *args, **kwargs)

        return await asyncio.to_thread(run)

    def require_room(self) -> None:
        """After a failed write, nothing new starts until the reserve fits on the disk again."""
        if self.error is not None:
            self._keep_reserve()
            self.error = None

    def failed(self, cause: str) -> SandtowerError:
        self._reserve.unlink(missing_ok=True)
        self.error = (
            f"The journal cannot be written ({cause}), so no code runs. "
            "Free space on the disk of Sandtower's home, then resume."
        )
        return SandtowerError(self.error, "journal")

    def _keep_reserve(self) -> None:
        try:
            if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE:
                # Taking back the very space that was given up would leave none even for a prune.
                if shutil.disk_usage(self._path).free < 2 * _RESERVE:
                    raise self.failed("the disk is full")
                # Random, so that a compressing file system really sets the space aside.
                self._reserve.write_bytes(os.urandom(_RESERVE))
        except OSError as error:
            raise self.failed(error.strerror or str(error)) from error
