"""How a batch stands, as the supervisor tells it. `batches.summarise_batch` works it out."""

from typing import Literal

from sandtower.core.events import Grade, State
from sandtower.core.model import Model
from sandtower.core.setbacks import Cause
from sandtower.core.units import format_duration

# The others are for tasks with no cause: by their grade, or by how they ended.
TroubleKind = Literal[Cause, "wrong", "unchecked", "failed", "interrupted"]


class Group(Model):
    """Tasks that went wrong in the same way, and that one remedy sets going."""

    kind: TroubleKind
    headline: str  # such as "5 ran out of memory"
    remedy: str | None  # a few words, such as "raise memory to 2G", if `ApplyRemedy` has one
    loosens: bool  # the remedy raises a limit or opens the network, so it is confirmed first
    advice: str  # a sentence on what to do, for a group with no remedy
    tasks: tuple[str, ...]  # ids


class ModelScore(Model):
    """One model's record. An attempt is judged if it passed, failed, or failed to answer."""

    model: str
    tasks: int
    passed: int
    failed: int
    unanswered: int
    unjudged: int  # live, stopped from outside, without a grade, or with a check that could not run
    questions: int  # those with a judged attempt
    pass_rate: float | None  # the mean, over questions, of the share of attempts that passed
    interval: tuple[float, float] | None
    k: int  # the most judged attempts that a question has
    pass_at_k: float | None  # the share of `questions_at_k` with an attempt that passed
    questions_at_k: int
    solved_at_k: int
    cost: float | None  # of all its tasks
    cost_per_pass: float | None

    @property
    def judged(self) -> int:
        return self.passed + self.failed + self.unanswered


class BatchSummary(Model):
    """What `batches --json` gives. Scripts rely on these names.

    The counts and the groups are of each question's latest result. The tokens, the cost and the
    models are of all the tasks, since a retry does not undo what its first try spent.
    """

    id: str
    name: str  # of its first task
    created: float
    tasks: int
    ended: int
    retries: int
    seconds_left: float | None  # None if it has ended, or if nothing tells yet
    states: dict[State, int]
    grades: dict[Grade, int]
    causes: dict[Cause, int]
    groups: list[Group]
    models: list[ModelScore]
    tokens: int | None
    cost: float | None

    def describe_progress(self) -> str:
        """Such as "12 of 20 ended, about 3m left"."""
        progress = f"{self.ended:,} of {self.tasks:,} ended"
        if self.seconds_left is None:
            return progress
        return f"{progress}, about {format_duration(max(round(self.seconds_left), 1))} left"
