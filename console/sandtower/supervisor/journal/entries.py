"""Writing events, each with what it changes in the other tables."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from sandtower.core import events as ev
from sandtower.core.state import Task
from sandtower.supervisor.journal import audit, events, tasks
from sandtower.supervisor.journal.journal import Change


class JournalEntry(NamedTuple):
    """An event, its JSON, and its task once it has been folded in."""

    event: ev.Event
    body: str  # the event as JSON
    task: Task  # with the event folded in


def appending(entries: Sequence[JournalEntry]) -> Change:
    def append(db: sqlite3.Connection) -> None:
        respecified = set()
        for event, body, task in entries:
            events.append(db, event, body)
            audit.record(db, task, event)
            if isinstance(event, ev.Submitted | ev.SpecChanged):
                respecified.add(task.id)
        for task in {entry.task.id: entry.task for entry in entries}.values():
            tasks.save(db, task, with_spec=task.id in respecified)

    return append
