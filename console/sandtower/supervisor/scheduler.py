"""Giving slots to queued tasks, as fast as their endpoints can serve them."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.pacing import PaceReading
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.core.units import plural
from sandtower.models.address import Address, address_of
from sandtower.models.pace.pace import Pace
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.context import Context
from sandtower.supervisor.task.run import Ending, Run

_MOST_MEMORY = 0.8  # of the engine's


class _Queued(NamedTuple):
    credentials: Credentials
    pace: Pace
    since: float  # by the event loop's clock


class Scheduler:
    def __init__(self, services: Services, slots: int) -> None:
        self.slots = slots
        self.runs: dict[str, Run] = {}
        self.closed = False
        self._services = services
        self._paces: dict[Address, Pace] = {}
        self._slotless: dict[str, _Queued] = {}  # those that are paused too
        # One for each batch and endpoint, so that a slow endpoint holds up no other.
        self._queues: dict[tuple[str, Pace], dict[str, None]] = {}
        self._fill_due = False

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def enqueue(self, tasks: Sequence[Task], credentials: Credentials) -> None:
        now = asyncio.get_running_loop().time()
        answered: dict[Pace, bool] = {}
        for task in tasks:
            address = address_of(task.spec.model, credentials)
            if (pace := self._paces.get(address)) is None:
                pace = self._paces[address] = Pace(address, self._fill_soon)
            answered[pace] = answered.get(pace) or task.endpoint == address.digest
            self._slotless[task.id] = _Queued(credentials, pace, now)
            self._line_up(task)
        for pace, has_answered in answered.items():
            pace.reopen(has_answered)
        self.fill()

    def fill(self) -> None:
        """A free slot goes to the batch that holds fewest, so a big batch starves no other."""
        if not self._queues or self._standstill():
            return
        self._end_the_hopeless()
        held, live = self._slots_by_batch(), self._services.ledger.live
        while len(self.runs) < self.slots:
            heads = [
                live[next(iter(q))] for (_, pace), q in self._queues.items() if pace.has_room()
            ]
            ready = [task for task in heads if held[task.batch] < (task.parallel or self.slots)]
            if not ready:
                return
            task = min(ready, key=lambda task: held[task.batch])
            held[task.batch] += 1
            credentials, pace, _ = self._take(task)
            pace.join(task.id, task.spec.model)
            self.runs[task.id] = Run(Context(self._services, task, credentials, pace), self._ended)

    def obstacle(self, task: Task) -> str | None:
        """What keeps a queued task from starting, or None if it is its endpoint's pace."""
        if task.parallel and self._slots_by_batch()[task.batch] >= task.parallel:
            return f"its batch runs {task.parallel} at a time (--parallel)"
        if standstill := self._standstill():
            return standstill
        paced = task.id in self._slotless and not self._slotless[task.id].pace.has_room()
        return None if paced else f"all {plural(self.slots, 'slot')} are busy"

    def credentials_of(self, task: Task) -> Credentials:
        if run := self.runs.get(task.id):
            return run.context.credentials
        return self._slotless[task.id].credentials if task.id in self._slotless else Credentials()

    def pace_of(self, task: Task) -> PaceReading | None:
        if run := self.runs.get(task.id):
            return self._read(run.context.pace)
        return self._read(self._slotless[task.id].pace) if task.id in self._slotless else None

    def paces(self) -> tuple[PaceReading, ...]:
        """Of the endpoints that live tasks use."""
        awaited = {pace for _, pace in self._queues}
        return tuple(self._read(p) for p in self._paces.values() if p.in_use or p in awaited)

    async def set_paused(self, tasks: Sequence[Task], paused: bool) -> None:
        runs = [self.runs[task.id] for task in tasks if task.id in self.runs]
        queued = [task for task in tasks if task.id not in self.runs]
        state: ev.LiveState = "paused" if paused else "queued"
        self._services.ledger.emit(*(ev.StateChanged(task=task.id, state=state) for task in queued))
        now = asyncio.get_running_loop().time()
        for task in queued:
            if paused:
                self._step_out(task)
            else:
                self._slotless[task.id] = self._slotless[task.id]._replace(since=now)
                self._line_up(task)
        self.fill()
        await asyncio.gather(*(run.set_paused(paused) for run in runs))

    async def end(
        self, tasks: Sequence[Task], state: ev.EndState, error: SandtowerError | None = None
    ) -> None:
        """Returns when their sandboxes are gone."""
        runs = [self.runs[task.id] for task in tasks if task.id in self.runs]
        for run in runs:
            run.stop(Ending(state, error=error))
        self._end_queued([(task, error) for task in tasks if task.id not in self.runs], state)
        await asyncio.gather(*(run.ended() for run in runs))

    def _end_queued(
        self, endings: Sequence[tuple[Task, SandtowerError | None]], state: ev.EndState
    ) -> None:
        ledger = self._services.ledger
        ledger.emit(*(e for task, error in endings for e in ledger.ending(task, state, error)))
        for task, _ in endings:
            self._take(task)

    def _end_the_hopeless(self) -> None:
        """End the tasks that could only start, call their endpoint, and fail."""
        endings = []
        for (batch, pace), queue in self._queues.items():
            for task_id in queue:
                task = self._services.ledger.live[task_id]
                error = pace.verdict(task_id, task.spec.model, self._slotless[task_id].since)
                if error is None:
                    break
                way_on = f"This task did not start; `sandtower resume --batch {batch}` tries again."
                endings.append((task, SandtowerError(f"{error} {way_on}", error.code)))
        with contextlib.suppress(SandtowerError):  # the journal is full, which the status says
            self._end_queued(endings, "failed")

    def _fill_soon(self) -> None:
        def fill() -> None:
            self._fill_due = False
            self.fill()

        if self._queues and not self._fill_due:
            self._fill_due = True
            asyncio.get_running_loop().call_soon(fill)

    def _line_up(self, task: Task) -> None:
        self._queues.setdefault((task.batch, self._slotless[task.id].pace), {})[task.id] = None

    def _step_out(self, task: Task) -> None:
        key = task.batch, self._slotless[task.id].pace
        queue = self._queues.get(key, {})
        queue.pop(task.id, None)
        if not queue:
            self._queues.pop(key, None)

    def _take(self, task: Task) -> _Queued:
        self._step_out(task)
        return self._slotless.pop(task.id)

    def _ended(self, run: Run) -> None:
        del self.runs[run.context.id]
        run.context.pace.leave(run.context.id)
        self.fill()

    def _read(self, pace: Pace) -> PaceReading:
        return pace.reading(sum(len(queue) for (_, p), queue in self._queues.items() if p is pace))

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
