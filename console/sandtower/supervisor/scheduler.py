"""Giving slots to queued tasks, as fast as their endpoints can serve them."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from sandtower.core import events as ev
from sandtower.core.advice import resume_batch
from sandtower.core.errors import SandtowerError
from sandtower.core.pacing import PaceReading
from sandtower.core.readings import Holdup
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.core.verdicts import Obstacle
from sandtower.models.address import Address, address_of
from sandtower.models.pace.pace import Pace
from sandtower.supervisor.admission import Admission
from sandtower.supervisor.batch_watch import BatchWatch
from sandtower.supervisor.intake import Intake
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.live import LiveTask
from sandtower.supervisor.task.phases import Ending

_MOST_MEMORY = 0.8  # of the back end's


class Scheduler:
    """Holds every live task, and decides which of them have slots."""

    def __init__(self, services: Services, slots: int) -> None:
        self.slots = slots
        self.closed = False
        self.live: dict[str, LiveTask] = {}
        self.running: dict[str, LiveTask] = {}  # those that hold a slot
        self.admission = Admission()
        self.batch_watch = BatchWatch(services, lambda task: self.obstacle(task) == "slots")
        self._services = services
        self._paces: dict[Address, Pace] = {}
        # For outside tasks. None joins it, so it always has room.
        self._no_endpoint = Pace(Address(kind="", url="", key="", model=""))
        # One for each batch and endpoint, so that a slow endpoint holds up no other. Each holds
        # when its tasks joined it, by the event loop's clock. A paused task is in none.
        self._queues: dict[tuple[str, Pace], dict[str, float]] = {}
        self._fill_due = False

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def enqueue(self, tasks: Sequence[Task], credentials: Credentials) -> None:
        answered: dict[Pace, bool] = {}
        for task in tasks:
            pace = self._no_endpoint
            if not task.spec.outside:
                address = address_of(task.spec.model, credentials)
                if address not in self._paces:
                    self._paces[address] = Pace(address, self._fill_soon)
                pace = self._paces[address]
                answered[pace] = answered.get(pace) or task.endpoint == address.digest
            self.live[task.id] = LiveTask(self._services, task, credentials, pace)
            self._join_queue(self.live[task.id])
        for pace, has_answered in answered.items():
            pace.reopen(has_answered)
        self.batch_watch.watch(tasks, credentials)
        self.fill()

    def set_slots(self, slots: int) -> None:
        self.slots = slots
        self.fill()

    def fill(self) -> None:
        """A free slot goes to the batch that holds fewest, so a big batch starves no other."""
        if not self._queues or self._standstill():
            return
        self._end_the_hopeless()
        held = self._slots_by_batch()
        intake = self._intake()
        while self.admission.has_room:
            if intake.is_shut if intake else len(self.running) >= self.slots:
                return
            queues = (queue for (_, pace), queue in self._queues.items() if pace.has_room())
            heads = filter(None, (self._next_in(queue, intake) for queue in queues))
            ready = [task for task in heads if held[task.batch] < (task.parallel or math.inf)]
            if not ready:
                return
            task = min(ready, key=lambda task: held[task.batch])
            held[task.batch] += 1
            live = self.running[task.id] = self.live[task.id]
            self._leave_queue(live)
            if not task.spec.outside:
                live.pace.join(task.id, task.spec.model)
            live.take_slot()
            self.admission.note_start()
            if intake:
                intake.note_start()
            self._services.background.start(self._run(live))

    def obstacle(self, task: Task) -> Obstacle | None:
        """What keeps a queued task from starting, or None if it is its endpoint's pace."""
        if task.parallel and self._slots_by_batch()[task.batch] >= task.parallel:
            return "parallel"
        if standstill := self._standstill():
            return standstill
        if self.admission.is_holding:
            return "cpu"
        if intake := self._intake():
            if intake.holdup_ahead_of(task):
                return "pending"
            if intake.is_busy and len(self.running) < self.slots:
                return "starts"
        return "slots" if self.live[task.id].pace.has_room() else None

    def holdup_ahead_of(self, task: Task) -> Holdup | None:
        intake = self._intake()
        return intake.holdup_ahead_of(task) if intake else None

    def pace_of(self, task: Task) -> PaceReading | None:
        has_pace = task.id in self.live and not task.spec.outside
        return self._read(self.live[task.id].pace) if has_pace else None

    def paces(self) -> tuple[PaceReading, ...]:
        """Of the endpoints that live tasks use."""
        awaited = {pace for _, pace in self._queues}
        return tuple(self._read(p) for p in self._paces.values() if p.in_use or p in awaited)

    def set_queued_paused(self, tasks: Sequence[Task], paused: bool, by: str) -> None:
        """Take tasks that hold no slot out of their queues, or put them back."""
        action = "pause" if paused else "unpause"
        state: ev.LiveState = "paused" if paused else "queued"
        self._services.ledger.emit(
            *(ev.Intervened(task=task.id, action=action, by=by) for task in tasks),
            *(ev.StateChanged(task=task.id, state=state) for task in tasks),
        )
        for task in tasks:
            if paused:
                self._leave_queue(self.live[task.id])
            else:
                self._join_queue(self.live[task.id])
        self.fill()

    async def end(
        self,
        tasks: Sequence[Task],
        state: ev.EndState,
        error: SandtowerError | None = None,
        answer: str | None = None,
    ) -> None:
        """Returns when their sandboxes are gone."""
        running = [self.running[task.id] for task in tasks if task.id in self.running]
        for live in running:
            live.stop(Ending(state, answer, error))
        self._end_queued(
            [(task, error) for task in tasks if task.id not in self.running], state, answer
        )
        for live in running:
            await live.ended()

    async def drain(self) -> None:
        """Returns when every task that holds a slot has stopped at a checkpoint."""
        running = list(self.running.values())
        for live in running:
            live.drain()
        for live in running:
            await live.ended()

    async def _run(self, live: LiveTask) -> None:
        await live.run()
        del self.running[live.id], self.live[live.id]
        if live.pace is not self._no_endpoint:
            live.pace.leave(live.id)
        self.fill()

    def _intake(self) -> Intake | None:
        services = self._services
        if not services.link.queues:
            return None
        return Intake(self.running.values(), services.ledger.live, self.slots)

    def _next_in(self, queue: Iterable[str], intake: Intake | None) -> Task | None:
        tasks = map(self._services.ledger.live.__getitem__, queue)
        return next((task for task in tasks if intake is None or intake.admits(task)), None)

    def _end_queued(
        self,
        endings: Sequence[tuple[Task, SandtowerError | None]],
        state: ev.EndState,
        answer: str | None = None,
    ) -> None:
        ledger = self._services.ledger
        ledger.emit(
            *(e for task, error in endings for e in ledger.ending(task, state, error, answer))
        )
        for task, _ in endings:
            live = self.live.pop(task.id)
            self._leave_queue(live)
            live.end_without_slot()

    def _end_the_hopeless(self) -> None:
        """End the tasks that could only start, call their endpoint, and fail."""
        endings = []
        for (batch, pace), queue in self._queues.items():
            for task_id, since in queue.items():
                task = self._services.ledger.live[task_id]
                error = pace.verdict(task_id, task.spec.model, since)
                if error is None:
                    break
                way_on = f"This task did not start; {resume_batch(batch)} tries again."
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

    def _join_queue(self, live: LiveTask) -> None:
        queue = self._queues.setdefault((live.batch, live.pace), {})
        queue[live.id] = asyncio.get_running_loop().time()

    def _leave_queue(self, live: LiveTask) -> None:
        queue = self._queues.get((live.batch, live.pace), {})
        queue.pop(live.id, None)
        if not queue:
            self._queues.pop((live.batch, live.pace), None)

    def _read(self, pace: Pace) -> PaceReading:
        return pace.reading(sum(len(queue) for (_, p), queue in self._queues.items() if p is pace))

    def _slots_by_batch(self) -> Counter[str]:
        return Counter(live.batch for live in self.running.values())

    def _standstill(self) -> Obstacle | None:
        """What keeps every task from starting, even in a free slot."""
        if self.closed:
            return "shutdown"
        if self._services.journal.error:
            return "journal"
        backend = self._services.link.backend
        if backend is None or backend.info.memory is None:
            return None
        used = sum(live.memory_in_use for live in self.running.values())
        return "memory" if used > _MOST_MEMORY * backend.info.memory else None
