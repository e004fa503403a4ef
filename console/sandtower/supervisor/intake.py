"""Which tasks are worth starting on a back end that makes sandboxes wait, as a cluster does."""

from collections.abc import Iterable, Mapping

from sandtower.core.holdups import would_share
from sandtower.core.readings import Holdup
from sandtower.core.state import Task
from sandtower.supervisor.task.live import LiveTask

HANDFUL = 4  # of sandboxes that may wait for the same thing, so that freed room is taken at once
# Nothing tells of a full quota until a sandbox meets it, so only so many are tried at a time.
LEAST_AT_ONCE = 32
_SHARE_AT_ONCE = 4  # one for so many that have started, if that is more


class Intake:
    """The tasks that hold slots at one moment, by how their sandboxes stand."""

    def __init__(self, running: Iterable[LiveTask], tasks: Mapping[str, Task], slots: int) -> None:
        self._slots = slots
        self._held: list[tuple[Task, Holdup]] = []
        self._starting = self._started = 0
        self._ahead: dict[object, list[Holdup]] = {}
        for live in running:
            if live.holdup and not live.has_sandbox:
                self._held.append((tasks[live.id], live.holdup))
            elif live.is_starting:
                self._starting += 1
            else:
                self._started += 1

    @property
    def is_busy(self) -> bool:
        """Whether as many sandboxes are starting as may at once."""
        return self._starting >= max(LEAST_AT_ONCE, self._started // _SHARE_AT_ONCE)

    @property
    def is_shut(self) -> bool:
        """Whether no task can start, whatever it asks for."""
        return self.is_busy or self._started + self._starting >= self._slots

    def admits(self, task: Task) -> bool:
        """A pending task keeps its slot only from its like, so a misfit stops no other task."""
        ahead = len(self._ahead_of(task))
        has_slot = self._started + self._starting + ahead < self._slots
        return has_slot and not (ahead and ahead + self._starting >= HANDFUL)

    def holdup_ahead_of(self, task: Task) -> Holdup | None:
        """The oldest of those that its own sandbox would meet."""
        return min(self._ahead_of(task), key=lambda holdup: holdup.since, default=None)

    def note_start(self) -> None:
        self._starting += 1

    def _ahead_of(self, task: Task) -> list[Holdup]:
        box = task.spec.sandbox
        like = (task.batch, box.image, box.memory, box.cpus, box.gpus, box.runtime)
        if like not in self._ahead:
            self._ahead[like] = [why for held, why in self._held if would_share(task, held, why)]
        return self._ahead[like]
