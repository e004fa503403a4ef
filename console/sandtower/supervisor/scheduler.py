"""Giving slots to queued tasks."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.core.units import plural
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.context import Context
from sandtower.supervisor.task.run import Ending, Run

_MOST_MEMORY = 0.8  # of the engine's


class Scheduler:
    def __init__(self, services: Services, slots: int) -> None:
        self.slots = slots
        self.runs: dict[str, Run] = {}
        self.closed = False
        self._services = services
        self._queues: dict[str, dict[str, Credentials]] = {}  # by batch, then by task
        self._paused: dict[str, Credentials] = {}  # before they had a slot

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def enqueue(self, tasks: Sequence[Task], credentials: Credentials) -> None:
        for task in tasks:
            self._queues.setdefault(task.batch, {})[task.id] = credentials
        self.fill()

    def fill(self) -> None:
        """A free slot goes to the batch that holds fewest, so a big batch starves no other."""
        if not self._queues or self._standstill():
            return
        held = self._slots_by_batch()
        while len(self.runs) < self.slots:
            heads = [self._services.ledger.live[next(iter(q))] for q in self._queues.values()]
            ready = [task for task in heads if held[task.batch] < (task.parallel or self.slots)]
            if not ready:
                return
            task = min(ready, key=lambda task: held[task.batch])
            held[task.batch] += 1
            self.runs[task.id] = Run(Context(self._services, task, self._take(task)), self._ended)

    def obstacle(self, task: Task) -> str:
        """What keeps a queued task from starting."""
        if task.parallel and self._slots_by_batch()[task.batch] >= task.parallel:
            return f"its batch runs {task.parallel} at a time (--parallel)"
        return self._standstill() or f"all {plural(self.slots, 'slot')} are busy"

    async def set_paused(self, tasks: Sequence[Task], paused: bool) -> None:
        runs = [self.runs[task.id] for task in tasks if task.id in self.runs]
        queued = [task for task in tasks if task.id not in self.runs]
        state: ev.LiveState = "paused" if paused else "queued"
        self._services.ledger.emit(*(ev.StateChanged(task=task.id, state=state) for task in queued))
        for task in queued:
            if paused:
                self._paused[task.id] = self._take(task)
            else:
                self._queues.setdefault(task.batch, {})[task.id] = self._paused.pop(task.id)
        self.fill()
        await asyncio.gather(*(run.set_paused(paused) for run in runs))

    def _end_queued(
        self, tasks: Sequence[Task], state: ev.EndState, error: SandtowerError | None = None
    ) -> None:
        """End those of the tasks that have no slot."""
        ledger = self._services.ledger
        queued = [task for task in tasks if task.id not in self.runs]
        ledger.emit(*(event for task in queued for event in ledger.ending(task, state, error)))
        for task in queued:
            if self._paused.pop(task.id, None) is None:
                self._take(task)

    async def end(
        self, tasks: Sequence[Task], state: ev.EndState, error: SandtowerError | None = None
    ) -> None:
        """Returns when their sandboxes are gone."""
        runs = [self.runs[task.id] for task in tasks if task.id in self.runs]
        for run in runs:
            run.stop(Ending(state, error=error))
        self._end_queued(tasks, state, error)
        await asyncio.gather(*(run.ended() for run in runs))

    def _take(self, task: Task) -> Credentials:
        queue = self._queues[task.batch]
        credentials = queue.pop(task.id)
        if not queue:
            del self._queues[task.batch]
        return credentials

    def _ended(self, run: Run) -> None:
        del self.runs[run.context.id]
        self.fill()

    def _slots_by_batch(self) -> Counter[str]:
        return Counter(run.context.task.batch for run in self.runs.values())

    def _standstill(self) -> str | None:
        """What keeps every task from starting, even in a free slot."""
        if self.closed:
            return "the supervisor is shutting down"
        if self._services.journal.error:
            return "the journal cannot be written"
        if self._short_of_memory():
            return "the sandboxes use most of the engine's memory"
        return None

    def _short_of_memory(self) -> bool:
        engine = self._services.link.engine
        samples = (run.context.record.sample for run in self.runs.values())
        used = sum(sample.memory for sample in samples if sample)
        return engine is not None and used > _MOST_MEMORY * engine.info.memory
