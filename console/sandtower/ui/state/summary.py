"""What the header and the lists need to know of all tasks, found in one pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sandtower.core.batches import count_grades, latest_results
from sandtower.core.events import Grade
from sandtower.core.groups import needs_attention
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
    # These two leave out the tasks that have been dismissed or retried.
    troubled: list[Task] = field(default_factory=list)  # the ended that need the operator
    grades: dict[Grade, int] = field(default_factory=dict)
    retried: set[str] = field(default_factory=set)  # ids
    nodes: set[str] = field(default_factory=set)  # that live tasks run on
    longest_node: int = 0  # in characters, of any task
    alarmed: int = 0  # these two count the tasks that hold a slot
    asking: int = 0
    tokens: int = 0
    cost: float = 0.0
    usage_known: bool = True
    cost_known: bool = True
    _in_need: dict[int, bool] = field(default_factory=dict)  # by a task's latest event

    @classmethod
    def of(
        cls, tasks: Iterable[Task], vitals: Mapping[str, Vitals], before: "Summary"
    ) -> "Summary":
        """`before` is the last summary, which has judged most of the ended tasks already."""
        summary, live_retries = cls(), []
        for task in tasks:
            if task.original and not task.ended:
                live_retries.append(task)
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
            if task.node:
                summary.longest_node = max(summary.longest_node, len(task.node))
                if not (task.ended or task.state in ("queued", "starting")):
                    summary.nodes.add(task.node)
            if task.tokens_counted or not (task.usage_known or task.spec.outside):
                summary.tokens += task.tokens_counted
                summary.cost += task.cost_counted
                summary.usage_known &= task.usage_known
                summary.cost_known &= task.cost_known
        for task in (*summary.waiting, *summary.stuck, *summary.working):
            summary.alarmed += bool(task.alarms)
            summary.asking += bool(task.question)
        summary.ended.sort(key=lambda task: -task.since)
        summary._judge_ended(live_retries, before._in_need)
        return summary

    def set_aside(self, task: Task) -> str:
        """A word for why its result no longer counts, if that is so."""
        if task.dismissed:
            return "dismissed"
        return "retried" if task.id in self.retried else ""

    @property
    def live(self) -> list[Task]:
        return [*self.waiting, *self.stuck, *self.working, *self.queued]

    @property
    def ordered(self) -> list[Task]:
        """Those that need the operator first, and the longest ended last."""
        return self.live + self.ended

    def _judge_ended(self, live_retries: list[Task], known: dict[int, bool]) -> None:
        tries = sorted([*self.ended, *live_retries], key=lambda task: task.number)
        latest = {task.id for task in latest_results(tries)}
        self.retried = {t.id for t in self.ended if t.id not in latest and t.state != "killed"}
        standing = [task for task in self.ended if not self.set_aside(task)]
        for task in standing:
            in_need = known.get(task.seq)
            self._in_need[task.seq] = needs_attention(task) if in_need is None else in_need
        self.troubled = [task for task in standing if self._in_need[task.seq]]
        self.grades = count_grades(standing)
