"""Choosing and deleting old tasks. Interrupted ones are unfinished, so they always stay."""

import contextlib
import functools
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence, Set

from sandtower.core.advice import kill
from sandtower.core.errors import SandtowerError
from sandtower.core.state import Task
from sandtower.core.ways_on import discard
from sandtower.protocol.commands import Prune, PrunePlan, Selection
from sandtower.supervisor.journal import holdings, tasks
from sandtower.workspace.store import Store

_TABLES = ("events", "specs", "checkpoints", "samples", "holdings")
_FINISHED = ("done", "failed", "killed")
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


def plan(
    db: sqlite3.Connection, store: Store, command: Prune, now: float, kept: Set[str]
) -> PrunePlan:
    """Oldest first, until nothing is too old and the rest fits. A shared file counts once.

    The tasks whose sandboxes are `kept` stay.
    """
    held, unknown = _blobs(db, store)
    sizes = {name: size for blobs in held.values() for name, size in blobs.items()}
    holders = Counter(name for blobs in held.values() for name in blobs)
    journalled = dict(db.execute(_JOURNAL_BYTES))
    total = sum(sizes.values()) + sum(journalled.values())
    confirmed = None if command.only is None else set(command.only)
    named = None
    if command.select is not None and confirmed is None:
        batch = command.select.batch
        if batch is not None and command.select == Selection(batch=batch):
            selected = tasks.with_retries(db, batch)
        else:
            selected = tasks.select(db, command.select, destructive=True, whole=False)
        named = {task.id: task for task in selected}
    unbounded = command.older_than is None and command.max_size is None
    chosen, freed = [], 0
    warnings = [_unfinished(task) for task in (named or {}).values() if task.state not in _FINISHED]
    for task, since in db.execute(
        "SELECT id, since FROM tasks WHERE state IN (?, ?, ?) ORDER BY since", _FINISHED
    ).fetchall():
        old = command.older_than is not None and since <= now - command.older_than
        excess = command.max_size is not None and total - freed > command.max_size
        goes = (old or excess) if confirmed is None else task in confirmed
        if named is not None:
            goes = task in named and (goes or unbounded)
        if goes and task in kept:
            warnings.append(
                f"Task {task} stays, since its sandbox is kept for files that are not saved. "
                f"{discard(task)} gives them up."
            )
        elif goes:
            chosen.append(task)
            holders.subtract(held[task].keys())
            freed += journalled.get(task, 0) + sum(sizes[n] for n in held[task] if not holders[n])
    if staying := sorted(unknown - set(chosen)):
        freed = sum(journalled.get(task, 0) for task in chosen)
        warnings += [_spared(task) for task in staying]
    (entries,) = db.execute(f"SELECT count(*) {_AUDIT}", _audited(chosen, command, now)).fetchone()
    return PrunePlan(
        tasks=[tasks.load(db, task) for task in chosen],
        freed=freed,
        kept=total - freed,
        audit_entries=entries if command.audit else 0,
        warnings=warnings,
    )


def delete_audit(db: sqlite3.Connection, ids: Sequence[str], command: Prune, now: float) -> None:
    db.execute(f"DELETE {_AUDIT}", _audited(ids, command, now))


def delete(db: sqlite3.Connection, ids: Sequence[str]) -> None:
    rows = [(task,) for task in ids]
    for table in _TABLES:
        db.executemany(f"DELETE FROM {table} WHERE task = ?", rows)
    db.executemany("DELETE FROM tasks WHERE id = ?", rows)


def collect(db: sqlite3.Connection, store: Store) -> None:
    """Delete the blobs that no task needs, if it is known what each needs."""

    def keep() -> set[str]:
        held, unknown = _blobs(db, store)
        if unknown:
            raise _NeedsUnknown
        return {name for blobs in held.values() for name in blobs}

    with contextlib.suppress(_NeedsUnknown):
        store.collect(keep)


def unclaimed(db: sqlite3.Connection, store: Store, by_others_than: str) -> set[str]:
    """The blobs that no other task is known to need. Another task's spares may be its own."""
    held, _ = _blobs(db, store, spares=False)
    others = (blobs for task, blobs in held.items() if task != by_others_than)
    return set(store.names()).difference(*others)


class _NeedsUnknown(Exception):
    """Any blob may be a file of a snapshot that cannot be read."""


def _blobs(
    db: sqlite3.Connection, store: Store, spares: bool = True
) -> tuple[dict[str, dict[str, int]], set[str]]:
    """The size of each blob of each task, and the tasks that may need any other blob too."""

    @functools.cache
    def blobs_of(name: str, is_snapshot: bool) -> dict[str, int] | None:
        with contextlib.suppress(SandtowerError):
            return store.blobs(name) if is_snapshot else {name: store.size(name)}
        return None

    held: dict[str, dict[str, int]] = defaultdict(dict)
    listed, unknown = holdings.by_task(db), set()
    for (task,) in db.execute("SELECT id FROM tasks").fetchall():
        if task not in listed:  # every task holds its inputs, so its rows have been lost
            unknown.add(task)
    for task, own in listed.items():
        for holding in own:
            if not holding.is_sound:
                unknown.add(task)
                continue
            if holding.is_spare and not spares:
                continue
            blobs = blobs_of(holding.name, holding.is_snapshot)
            if blobs is None and holding.is_snapshot:
                entries, unreadable = store.remains(holding.name)
                blobs = dict.fromkeys([holding.name, *unreadable], 0)
                blobs |= {entry.content: entry.size for entry in entries if entry.kind == "file"}
                if not holding.is_lost:  # or else a mend has listed the blobs that may be its own
                    unknown.add(task)
            held[task].update(blobs or {})
    return held, unknown


def _unfinished(task: Task) -> str:
    return f"{task.label} stays, since it is {task.state}. {kill(task.id)} finishes it."


def _spared(task: str) -> str:
    return (
        f"No stored file is deleted, since task {task} is damaged and may need any of them. "
        "Run `sandtower doctor --mend`, and the next prune of a task frees the rest too."
    )


def _audited(ids: Sequence[str], command: Prune, now: float) -> tuple[str, float]:
    earlier = now - (command.older_than or 0) if command.select is None else 0.0
    return json.dumps(list(ids)), earlier
