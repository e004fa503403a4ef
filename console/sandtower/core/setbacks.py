"""What went wrong in a task. Unlike a verdict, which is about a moment, it stays after the end."""

from typing import Literal, get_args

from sandtower.core.hosts import matches, split_host
from sandtower.core.model import Model
from sandtower.core.spec import TaskSpec

# An earlier one may explain a later one, as when a team repeats a block that runs out of memory.
Cause = Literal[
    "files",
    "disk",
    "memory",
    "pids",
    "network",
    "timeout",
    "denied",
    "loop",
    "model",
    "budget",
    "question",
    "apology",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)

TASK_BUDGETS = ("max_turns", "token_budget", "cost_budget", "time_limit")


class Setback(Model):
    """One thing that went wrong while a task worked, with what its remedy needs to know."""

    cause: Cause
    evidence: str  # a sentence
    limit: float | None = None  # the one that a block met
    host: str | None = None  # as HOST or HOST:PORT, if the code wanted one that can be named
    stays_refused: bool = False  # allowing that host would not help

    @property
    def needs_only_words(self) -> bool:
        """Whether a message from the operator is all the remedy that it has."""
        return self.stays_refused or self.cause in ("denied", "loop", "question", "apology")

    def is_lifted(self, spec: TaskSpec) -> bool:
        """Whether these settings have raised the limit, or let the code reach the host."""
        if self.limit is not None:
            return limit_in(spec, self.cause) > self.limit
        if self.cause != "network" or self.stays_refused or spec.network.mode == "none":
            return False
        if self.host is None or ":" not in self.host:  # it had no network at all
            return True
        return matches(spec.network.allow, *split_host(self.host))


def limit_in(spec: TaskSpec, cause: Cause) -> float:
    limits: dict[Cause, float] = {
        "memory": spec.sandbox.memory,
        "pids": spec.sandbox.pids,
        "disk": spec.sandbox.workspace,
        "timeout": spec.budget.block_timeout,
    }
    return limits[cause]


def cause_of_ending(error_code: str | None) -> Cause | None:
    if error_code in (*TASK_BUDGETS, "batch_cost_budget"):
        return "budget"
    if error_code in ("files", "host_disk"):
        return "files"
    return "model" if error_code and error_code.startswith("model") else None
