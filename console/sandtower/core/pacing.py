"""How a model's endpoint and a task's context window stand, and the words for both."""

import math

from sandtower.core.model import Model
from sandtower.core.units import format_count, format_duration, plural


class WindowUse(Model):
    """How full a context window is, in tokens."""

    used: int
    size: int | None = None  # None until it is known

    @property
    def share(self) -> float | None:
        return self.used / self.size if self.size else None

    def __str__(self) -> str:
        if self.share is None:
            return f"{format_count(self.used)} tokens, in a window of unknown size"
        return f"{format_count(self.used)} of {format_count(self.size)} ({self.share:.0%})"


class PaceReading(Model):
    """One endpoint's pace at one moment."""

    model: str
    endpoint: str  # its URL, or the name of the variable that holds it
    calls_per_minute: float | None = None  # None for no limit
    max_calls: int | None = None
    in_flight: int = 0
    waiting: int = 0  # calls, of tasks that have a slot
    queued: int = 0  # tasks that have none yet
    next_try: float | None = None  # when the next call may go, if that is not now
    trouble: str | None = None  # why its last calls failed, until it answers again
    failing_since: float | None = None  # unless it is only limiting them

    @property
    def slowed(self) -> bool:
        limits = (self.calls_per_minute, self.max_calls, self.next_try, self.trouble)
        return any(limit is not None for limit in limits)

    @property
    def pace(self) -> str:
        limits = []
        if rate := self.calls_per_minute:
            figure = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
            limits.append(f"{figure} {'call' if figure == '1' else 'calls'}/min")
        if self.max_calls:
            limits.append(f"{self.max_calls} at once")
        return ", ".join(limits) or "no limit known"

    def facts(self, now: float) -> list[str]:
        """The pace, the next try and the queue."""
        facts = [self.pace]
        if self.failing_since is not None:
            facts = [f"failing for {format_duration(math.ceil(max(now - self.failing_since, 1)))}"]
        if self.next_try is not None:
            facts.append(f"next try in {format_duration(math.ceil(max(self.next_try - now, 1)))}")
        if self.waiting:
            facts.append(f"{plural(self.waiting, 'call')} waiting")
        if self.queued:
            facts.append(f"{plural(self.queued, 'task')} queued")
        if self.in_flight:
            facts.append(f"{self.in_flight} in flight")
        return facts

    def describe(self, now: float) -> str:
        return f"{self.model} at {self.endpoint}: {'; '.join(self.facts(now))}"
