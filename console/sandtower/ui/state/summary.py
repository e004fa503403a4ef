"""What the header and the lists need to know of all tasks, found in one pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sandtower.core.state import Task
from sandtower.protocol.pushes import Vitals
from sandtower.ui.draw.tasks import is_stuck


@dataclass
class Summary:
    """The tasks by what they need, and their total usage."""

    waiting: list[Task] = field(default_factory=list)
    stuck: list[Task] = field(default_factory=list)
    working: list[Task] = field(default_factory=list)
    queued: list[Task] = field(default_factory=list)
    ended: list[Task] = field(default_factory=list)
    tokens: int = 0
    cost: float = 0.0
    usage_known: bool = True
    cost_known: bool = True

    @classmethod
    def of(cls, tasks: Iterable[Task], vitals: Mapping[str, Vitals]) -> "Summary":
        summary = cls()
        for task in tasks:
            if task.state == "queued":
                summary.queued.append(task)
            elif task.ended:
                summary.ended.append(task)
            elif task.state == "waiting":
                summary.waiting.append(task)
            elif is_stuck(task, vitals.get(task.id)):
                summary.stuck.append(task)
            else:
                summary.working.append(task)
            if task.tokens_counted or not task.usage_known:
                summary.tokens += task.tokens_counted
                summary.cost += task.cost_counted
                summary.usage_known &= task.usage_known
                summary.cost_known &= task.cost_known
        summary.ended.sort(key=lambda task: -task.since)
        return summary

    @property
    def live(self) -> list[Task]:
        return [*self.waiting, *self.stuck, *self.working, *self.queued]

    @property
    def ordered(self) -> list[Task]:
        """Those that need the operator first, and the longest ended last."""
        return self.live + self.ended
