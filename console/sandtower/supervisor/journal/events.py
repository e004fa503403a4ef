"""The events table."""

import functools
import sqlite3
from collections.abc import Iterable

from pydantic import TypeAdapter

from sandtower.core import events as ev
from sandtower.core.blocks import Block

_LAST = 2**62


@functools.cache
def _codec() -> TypeAdapter[ev.Event]:
    return TypeAdapter(ev.Event)


def append(db: sqlite3.Connection, event: ev.Event, body: str) -> None:
    db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", (event.seq, event.task, event.type, body))
    held: tuple[str, str] | None = None
    match event:
        case ev.Submitted():
            held = event.inputs, "snapshot"
        case ev.Checkpointed():
            held = event.snapshot, "snapshot"
        case ev.BlockFinished(log=str(log)):
            held = log, "log"
    if held:
        db.execute("INSERT OR IGNORE INTO holdings VALUES (?, ?, ?)", (event.task, *held))


def page(
    db: sqlite3.Connection, task: str, after: int | None, before: int | None, limit: int
) -> list[ev.Event]:
    order = "DESC" if after is None else "ASC"
    rows = db.execute(
        f"SELECT body FROM events WHERE task = ? AND seq > ? AND seq < ? ORDER BY seq {order} "
        "LIMIT ?",
        (task, after or 0, _LAST if before is None else before, limit),
    )
    return sorted((_codec().validate_json(body) for (body,) in rows), key=lambda event: event.seq)


def blocks(db: sqlite3.Connection, tasks: Iterable[str]) -> dict[str, list[Block]]:
    found = {}
    for task in tasks:
        events = map(ev.BlockFinished.model_validate_json, _bodies(db, task, "block", 0))
        found[task] = [event.block for event in events if not event.setup]
    return found


def said(db: sqlite3.Connection, task: str, after: int) -> list[ev.Intervened]:
    """The operator's messages to the team."""
    events = map(ev.Intervened.model_validate_json, _bodies(db, task, "intervention", after))
    return [event for event in events if event.action == "say"]


def types_since(db: sqlite3.Connection, task: str, after: int) -> set[str]:
    rows = db.execute("SELECT DISTINCT type FROM events WHERE task = ? AND seq > ?", (task, after))
    return {type_ for (type_,) in rows}


def _bodies(db: sqlite3.Connection, task: str, type_: str, after: int) -> list[str]:
    rows = db.execute(
        "SELECT body FROM events WHERE task = ? AND seq > ? AND type = ? ORDER BY seq",
        (task, after, type_),
    )
    return [body for (body,) in rows]
