"""The journal's format, and opening one without harming what cannot be read."""

import contextlib
import os
import sqlite3
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.supervisor.journal.migrations import FORMAT, migrate

_APPLICATION = int.from_bytes(b"STWR")

# Format 1. The migrations make today's format of it.
_TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO counters VALUES ('event', 0), ('request', 0);

CREATE TABLE events (seq INTEGER PRIMARY KEY, task TEXT NOT NULL, type TEXT NOT NULL, body TEXT);
CREATE INDEX events_by_task ON events (task, seq);

-- Each task as folded so far. Its spec is apart because it is large and seldom changes.
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, batch TEXT NOT NULL, name TEXT NOT NULL,
    state TEXT NOT NULL, since REAL NOT NULL, cost REAL NOT NULL, body TEXT NOT NULL
);
CREATE INDEX tasks_by_batch ON tasks (batch);
CREATE INDEX tasks_by_name ON tasks (name);
CREATE INDEX tasks_by_state ON tasks (state);
CREATE TABLE specs (task TEXT PRIMARY KEY, spec TEXT NOT NULL);

-- A conversation is the first `kept` messages of the task's previous checkpoint, then `added`.
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL, turn INTEGER NOT NULL, snapshot TEXT NOT NULL,
    kept INTEGER NOT NULL, added TEXT NOT NULL, heard INTEGER NOT NULL, answer TEXT
);
CREATE INDEX checkpoints_by_task ON checkpoints (task);

CREATE TABLE samples (task TEXT PRIMARY KEY, body TEXT NOT NULL);

-- What each task holds in the store: a snapshot, or a block's full output.
CREATE TABLE holdings (
    task TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (task, name)
) WITHOUT ROWID;

-- Outlives the events of a pruned task, so it repeats what it needs of them.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL, task_name TEXT NOT NULL, kind TEXT NOT NULL,
    content TEXT NOT NULL, sha256 TEXT NOT NULL, at REAL NOT NULL, request TEXT UNIQUE,
    language TEXT, original TEXT, decision TEXT, "by" TEXT, reason TEXT NOT NULL DEFAULT '',
    outcome TEXT
);
CREATE INDEX audit_by_task ON audit (task);

PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = 1;
COMMIT;
"""


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Only for the supervisor, since this brings an older journal up to date."""
    fresh = not path.exists() or _is_blank(path)
    try:
        path.touch(mode=0o600)
        db = sqlite3.connect(path, isolation_level=None)
        if fresh:
            db.executescript(_TABLES)
        db.execute("PRAGMA journal_mode = WAL")
        migrate(db)
    except (sqlite3.Error, OSError) as error:
        raise SandtowerError(
            f"Cannot write the journal {path}: {error}. Check the disk's space and permissions.",
            "journal",
        ) from error
    return db


def verify(path: Path) -> None:
    """Refuses a journal that is damaged or too new, and changes nothing."""
    _is_blank(path)
    if not os.access(path, os.W_OK):
        raise SandtowerError(f"Cannot write the journal {path}. Check its permissions.", "journal")


def open_for_reading(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)


def _is_blank(path: Path) -> bool:
    """Whether the file holds nothing yet. Refuses one that this version must not write to."""
    if path.stat().st_size == 0:
        return True
    try:
        with contextlib.closing(open_for_reading(path)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise SandtowerError(
                    f"The journal {path} has format {version}, from a newer Sandtower; this "
                    f"version reads format {FORMAT}. Upgrade Sandtower. Nothing was changed.",
                    "journal",
                )
            if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise _damaged(path, "it is not Sandtower's")
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        raise _damaged(path, str(error)) from error
    if verdict != "ok":
        raise _damaged(path, verdict.splitlines()[-1])
    return False


def _damaged(path: Path, detail: str) -> SandtowerError:
    return SandtowerError(
        f"The journal {path} is damaged ({detail}). Nothing was changed. Restore it from a "
        "backup, or move it aside to start afresh.",
        "journal",
    )
