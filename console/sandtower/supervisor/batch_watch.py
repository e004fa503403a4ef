"""Noticing that a batch has ended or stalled, for the tasks whose `notify_on` asks for that."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sandtower.core.batches import summarise_batch
from sandtower.core.errors import UsageError
from sandtower.core.spec import Credentials, Occasion
from sandtower.core.state import Task
from sandtower.supervisor.journal import tasks as stored_tasks
from sandtower.supervisor.services import Services


@dataclass
class _Watched:
    task: Task  # the first that asked, whose command is run
    credentials: Credentials
    progress: tuple[int, int] = (0, 0)  # its live tasks, and their turns
    moved_at: float | None = None  # None once the stall has been told


class BatchWatch:
    """Tells of each end once, and of each stall once. A batch includes its retries."""

    def __init__(self, services: Services, awaits_slot: Callable[[Task], bool]) -> None:
        self._services = services
        self._awaits_slot = awaits_slot
        self._watched: dict[str, _Watched] = {}

    def watch(self, queued: Sequence[Task], credentials: Credentials) -> None:
        for task in queued:
            approval = task.spec.approval
            if approval.notify and not {"end", "stall"}.isdisjoint(approval.notify_on):
                self._watched.setdefault(task.first_batch, _Watched(task, credentials))

    async def look(self) -> None:
        """One round."""
        if not self._watched:
            return
        live = defaultdict(list)
        for task in self._services.ledger.live.values():
            live[task.first_batch].append(task)
        due: list[tuple[Occasion, _Watched]] = []
        for batch, watched in list(self._watched.items()):
            if not live[batch]:
                due.append(("end", self._watched.pop(batch)))
            elif self._has_stalled(watched, live[batch]):
                due.append(("stall", watched))
        for occasion, watched in due:
            if occasion in watched.task.spec.approval.notify_on:
                self._services.background.start(self._tell(occasion, watched))

    def _has_stalled(self, watched: _Watched, live: list[Task]) -> bool:
        """A batch that the operator has paused, or that waits behind another, has not."""
        now, progress = time.monotonic(), (len(live), sum(task.turns for task in live))
        unpaused = [task for task in live if task.state != "paused"]
        is_queued = all(task.state == "queued" for task in unpaused)
        is_held = not unpaused or (is_queued and self._awaits_slot(unpaused[0]))
        if progress != watched.progress or is_held:
            watched.progress, watched.moved_at = progress, now
        stall_time = watched.task.spec.approval.stall_time
        if watched.moved_at is None or now - watched.moved_at < stall_time:
            return False
        watched.moved_at = None
        return True

    async def _tell(self, occasion: Occasion, watched: _Watched) -> None:
        journal, task = self._services.journal, watched.task
        try:
            tasks = await journal.query_in_thread(stored_tasks.with_retries, task.first_batch)
        except UsageError:  # the batch that it retries has been pruned
            tasks = await journal.query_in_thread(stored_tasks.with_retries, task.batch)
        summary = await asyncio.to_thread(summarise_batch, tasks, time.time())
        summary = summary.model_copy(update={"seconds_left": None})  # a stall has no estimate
        self._services.notifier.tell_of_batch(occasion, summary, task, watched.credentials)
