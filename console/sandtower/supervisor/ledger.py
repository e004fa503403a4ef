"""The one way that a task changes: an event is journalled, then folded, then pushed."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.state import LIVE_STATES, Task, begin, fold
from sandtower.protocol.commands import Selection
from sandtower.protocol.pushes import Revived
from sandtower.supervisor.hub import Hub
from sandtower.supervisor.journal import audit, tasks
from sandtower.supervisor.journal import events as event_table
from sandtower.supervisor.journal.journal import Journal

Extra = Callable[[sqlite3.Connection], None]

# Losing one of these to a power cut would lose work, or leave code that ran out of the audit.
_DURABLE = (ev.Submitted, ev.Decided, ev.Checkpointed, ev.Intervened)


class Ledger:
    def __init__(self, journal: Journal, hub: Hub) -> None:
        self.journal = journal
        self._hub = hub
        unfinished = tasks.select(journal.db, Selection(states=LIVE_STATES))
        self.live: dict[str, Task] = {task.id: task for task in unfinished}

    def task(self, task_id: str) -> Task:
        return self.live.get(task_id) or tasks.load(self.journal.db, task_id)

    def find(self, reference: str, destructive: bool = False) -> Task:
        return self.task(tasks.resolve(self.journal.db, reference, destructive))

    def emit(self, *events: ev.Event, also: Extra | None = None) -> None:
        """Record the events and whatever `also` writes, all or nothing."""
        if not events:
            return
        now = time.time()
        stamped = [
            e.model_copy(update={"seq": self.journal.next("event"), "at": now}) for e in events
        ]
        changed: dict[str, Task] = {}
        pushes: list[tuple[str, str]] = []
        with self.journal.writing(any(isinstance(event, _DURABLE) for event in events)) as db:
            for event in stamped:
                if isinstance(event, ev.Submitted):
                    task = begin(event)
                else:
                    before = changed.get(event.task) or self.task(event.task)
                    task = fold(before, event)
                    if before.ended and not task.ended:
                        pushes.append((task.id, Revived(task=before).model_dump_json()))
                changed[task.id] = task
                body = event.model_dump_json()
                pushes.append((task.id, body))
                event_table.append(db, event, body)
                audit.record(db, task, event)
            respecified = {e.task for e in events if isinstance(e, ev.Submitted | ev.SpecChanged)}
            for task in changed.values():
                tasks.save(db, task, with_spec=task.id in respecified)
            if also:
                also(db)
        for task in changed.values():
            if task.ended:
                self.live.pop(task.id, None)
            else:
                self.live[task.id] = task
        for task_id, body in pushes:
            self._hub.publish(task_id, body)

    async def emit_surely(self, events: Callable[[], Sequence[ev.Event]], also: Extra) -> None:
        """As `emit`, but waits for the disk to have room. For a task's end, which must be told."""
        while True:
            try:
                return self.emit(*events(), also=also)
            except SandtowerError:
                await asyncio.sleep(0.5)

    def ending(
        self, task: Task, state: ev.EndState, error: SandtowerError | None = None
    ) -> list[ev.Event]:
        """The events that end a task which has no run, closing whatever it left open."""
        end = ev.Ended(
            task=task.id,
            state=state,
            error=str(error) if error else None,
            error_code=error.code if error else None,
            worked=task.worked,
            peaks=task.peaks,
        )
        return [*audit.loose_ends(self.journal.db, task.id, "sandtower"), end]
