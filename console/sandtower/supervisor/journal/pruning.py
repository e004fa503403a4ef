"""Choosing and deleting old tasks. Interrupted ones are unfinished, so they always stay."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence

from sandtower.protocol.commands import Prune, PrunePlan
from sandtower.supervisor.journal import tasks
from sandtower.workspace.store import Store

_TABLES = ("events", "specs", "checkpoints", "samples", "holdings")
_JOURNAL_BYTES = """
    SELECT task, sum(size) FROM (
        SELECT task, length(body) AS size FROM events
        UNION ALL SELECT task, length(spec) FROM specs
        UNION ALL SELECT task, length(added) FROM checkpoints
        UNION ALL SELECT task, length(body) FROM samples
    ) GROUP BY task"""
# Of the tasks that go now, and of those pruned earlier, if old enough.
_AUDIT = """FROM audit WHERE task IN (SELECT value FROM json_each(?1))
    OR (task NOT IN (SELECT id FROM tasks) AND at <= ?2)"""


def plan(db: sqlite3.Connection, store: Store, command: Prune, now: float) -> PrunePlan:
    """Oldest first, until nothing is too old and the rest fits. A shared file counts once."""
    held = _holdings(db, store)
    sizes = {name: size for blobs in held.values() for name, size in blobs.items()}
    holders = Counter(name for blobs in held.values() for name in blobs)
    journalled = dict(db.execute(_JOURNAL_BYTES))
    total = sum(sizes.values()) + sum(journalled.values())
    confirmed = None if command.only is None else set(command.only)
    chosen, freed = [], 0
    for task, since in db.execute(
        "SELECT id, since FROM tasks WHERE state IN ('done', 'failed', 'killed') ORDER BY since"
    ).fetchall():
        old = command.older_than is not None and since <= now - command.older_than
        excess = command.max_size is not None and total - freed > command.max_size
        goes = (old or excess) if confirmed is None else task in confirmed
        if goes:
            chosen.append(task)
            holders.subtract(held[task].keys())
            freed += journalled[task] + sum(sizes[n] for n in held[task] if not holders[n])
    (entries,) = db.execute(f"SELECT count(*) {_AUDIT}", _audited(chosen, command, now)).fetchone()
    return PrunePlan(
        tasks=[tasks.load(db, task) for task in chosen],
        freed=freed,
        kept=total - freed,
        audit_entries=entries if command.audit else 0,
    )


def delete_audit(db: sqlite3.Connection, ids: Sequence[str], command: Prune, now: float) -> None:
    db.execute(f"DELETE {_AUDIT}", _audited(ids, command, now))


def delete(db: sqlite3.Connection, ids: Sequence[str]) -> None:
    rows = [(task,) for task in ids]
    for table in _TABLES:
        db.executemany(f"DELETE FROM {table} WHERE task = ?", rows)
    db.executemany("DELETE FROM tasks WHERE id = ?", rows)


def collect(db: sqlite3.Connection, store: Store) -> None:
    """Delete the blobs that no task needs."""
    store.collect(lambda: {name for blobs in _holdings(db, store).values() for name in blobs})


def _holdings(db: sqlite3.Connection, store: Store) -> dict[str, dict[str, int]]:
    blobs: dict[tuple[str, str], dict[str, int]] = {}
    held: dict[str, dict[str, int]] = defaultdict(dict)
    for task, name, kind in db.execute("SELECT task, name, kind FROM holdings").fetchall():
        if (name, kind) not in blobs:
            blobs[name, kind] = (
                store.blobs(name) if kind == "snapshot" else {name: store.size(name)}
            )
        held[task].update(blobs[name, kind])
    return held


def _audited(ids: Sequence[str], command: Prune, now: float) -> tuple[str, float]:
    return json.dumps(list(ids)), now - (command.older_than or 0)
