"""What diagnosis is given, and what it answers."""

from collections.abc import Collection, Iterable
from typing import Literal, Self

from sandtower.core.advice import Advice, advise
from sandtower.core.blocks import Block, Code
from sandtower.core.events import Retrying
from sandtower.core.model import Model
from sandtower.core.pacing import PaceReading
from sandtower.core.readings import Holdup, HostLoad, Process, Sample, Stack
from sandtower.core.requests import Request
from sandtower.core.setbacks import Cause
from sandtower.core.spec import Adjustment, SandboxSpec
from sandtower.core.state import Task

Verdict = Literal[
    "healthy",
    "queued",
    "approval",
    "question",
    "model",
    "cpu",
    "blocked",
    "starved",
    "memory",
    "pids",
    "disk",
    "network",
    "loop",
    "paused",
    "sandbox",
    "pending",
    "ended",
]

# What keeps a queued task from starting: its batch's `--parallel`, or something that holds all.
Obstacle = Literal["slots", "parallel", "memory", "cpu", "journal", "shutdown", "pending", "starts"]

# What a task whose model has replied still needs of its sandbox.
SandboxWait = Literal["start", "files"]

SILENCE = 15.0  # seconds without output after which a task is flagged unasked


class Observation(Model):
    """One task at one moment."""

    task: Task
    now: float
    requests: tuple[Request, ...] = ()  # waiting for a person
    samples: tuple[Sample, ...] = ()  # the last few, oldest first, about a second apart
    blocks: tuple[Block, ...] = ()  # the last few that finished, oldest first
    block_limits: SandboxSpec | None = None  # the limits under which the last of them finished
    block_started: float | None = None  # when the running block began, or else the last one
    running: Code | None = None
    output: str = ""  # the tail of the running block's output
    elapsed: float = 0.0  # of the running block or model call
    silent: float = 0.0  # since either last produced anything
    waited: float = 0.0  # by the running block for a core, which neither of those includes
    starved: bool = False  # whether it spends most of its time so, at present
    awaits_sandbox: SandboxWait | None = None
    holdup: Holdup | None = None  # of a sandbox for it or, while it is queued, of those ahead
    host: HostLoad | None = None
    tool: str | None = None  # the host tool that runs
    obstacle: Obstacle | None = None
    slots: int = 0  # given with an obstacle
    retry: Retrying | None = None  # the model call's last failure, until a call succeeds
    pace: PaceReading | None = None  # of the task's endpoint
    paced: bool = False  # whether that pace is what the task waits for
    not_public: frozenset[str] = frozenset()  # each HOST:PORT last refused for its address
    sandbox_fault: str | None = None
    # Costly, so gathered only when the operator asks why. They are evidence and never decide a
    # verdict, which would then differ from the list's.
    processes: tuple[Process, ...] = ()
    stacks: tuple[Stack, ...] = ()


class Fix(Model):
    """A remedy that one key applies. Its steps go in this order: adjust, say, then `action`."""

    label: str  # a few words, such as "raise memory to 2G"
    adjust: Adjustment | None = None
    say: str | None = None
    action: Literal["interrupt", "unpause", "resume", "review", "add_slot"] | None = None
    as_of: int | None = None  # the task's last event when this was offered

    def is_stale(self, since: Collection[str]) -> bool:
        """Whether it was meant for a moment that has passed, given the types of later events."""
        outdating = {"ended"}
        if self.adjust:
            outdating.add("spec")
        if self.action in ("resume", "unpause", "add_slot"):
            outdating.add("state")
        if self.action == "interrupt" and not (self.adjust or self.say):
            outdating.update(("reply", "block_started", "block", "tool"))
        return not outdating.isdisjoint(since)


class Diagnosis(Model):
    """The answer to `why`: a verdict, the evidence for it, and what to do."""

    verdict: Verdict
    evidence: tuple[str, ...]
    remedy: str  # a sentence, with the command that does it
    fix: Fix | None = None
    causes: tuple[Cause, ...] = ()  # the task's, which outlast the moment
    stacks: tuple[Stack, ...] = ()
    remedy_parts: Advice | None = None  # for the console, and not in `why --json`

    @classmethod
    def of(
        cls, verdict: Verdict, evidence: Iterable[str], advice: Advice, fix: Fix | None = None
    ) -> Self:
        remedy, lines = str(advice), tuple(evidence)
        return cls(verdict=verdict, evidence=lines, remedy=remedy, fix=fix, remedy_parts=advice)

    @property
    def advice(self) -> Advice:
        return self.remedy_parts or advise(self.remedy)
