"""A task at its limit of memory, processes or disk."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from sandtower.core.advice import advise, change_limits, interrupt, say
from sandtower.core.blocks import Execution, Outcome, name_cause
from sandtower.core.causes.facts import (
    describe_position,
    describe_silence,
    fresh_samples,
    is_quiet,
    last_block,
    last_lines,
)
from sandtower.core.readings import Sample
from sandtower.core.spec import Adjustment, SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import GIB, MIB, format_size
from sandtower.core.verdicts import Diagnosis, Fix, Observation


@dataclass(frozen=True)
class ResourceLimit:
    """One of a sandbox's limits, and how to tell that a block has met it."""

    verdict: Literal["memory", "pids", "disk"]
    outcome: Outcome
    setting: str  # a field of SandboxSpec, and a flag of `sandtower set`
    noun: str
    full: float  # the share from which it counts as reached
    complaint: str  # what programs print when they meet it

    def size(self, spec: SandboxSpec) -> int:
        return int(getattr(spec, self.setting))

    def used(self, sample: Sample) -> int:
        return int(getattr(sample, self.verdict) or 0)

    def show(self, amount: int) -> str:
        return str(amount) if self.verdict == "pids" else format_size(amount)

    def raised(self, size: int) -> int:
        return 2 * size if self.verdict == "pids" else _round_up(2 * size)

    def cause(self, spec: SandboxSpec) -> str:
        return name_cause(Execution(outcome=self.outcome, exit_code=None, output=""), spec, 0) or ""


_CANNOT_FORK = r"temporarily unavailable|can't start new thread|[Cc]an(not|'t) fork"
# Disk comes first: files count as memory, so a full workspace can look like both.
_LIMITS = (
    ResourceLimit("disk", "disk", "workspace", "the workspace", 0.97, r"No space left|Errno 28"),
    ResourceLimit("memory", "oom", "memory", "memory", 0.9, r"MemoryError|Cannot allocate|Killed"),
    ResourceLimit("pids", "pids", "pids", "the process limit", 0.9, _CANNOT_FORK),
)


def limit_reached(seen: Observation) -> Diagnosis | None:
    """A running block that makes no progress at a limit."""
    samples = fresh_samples(seen)
    if not samples:
        return None
    spec, lines = seen.task.spec.sandbox, last_lines(seen.output)
    for limit in _LIMITS:
        complaints = [line for line in lines if re.search(limit.complaint, line)]
        full = limit.used(samples[-1]) >= limit.full * limit.size(spec)
        # /tmp and the inodes fill up without showing in the workspace's figure.
        if complaints and (full or limit.verdict == "disk"):
            symptom = f"The block printed: {one_line(complaints[-1], 160)}"
        elif full and is_quiet(seen):
            symptom = describe_silence(seen)
        else:
            continue
        return _diagnosis(seen, limit, [*_usage(seen, limit), symptom, *describe_position(seen)])
    return None


def limit_hit(seen: Observation) -> Diagnosis | None:
    """The last block failed at a limit, which has not been raised since."""
    block, spec = last_block(seen), seen.task.spec.sandbox
    if block is None or seen.block_limits is None:
        return None
    for limit in _LIMITS:
        if block.outcome == limit.outcome and limit.size(seen.block_limits) == limit.size(spec):
            return _diagnosis(seen, limit, [limit.cause(spec), *_usage(seen, limit)])
    return None


def _usage(seen: Observation, limit: ResourceLimit) -> list[str]:
    if not (samples := fresh_samples(seen)):
        return []
    sample, size = samples[-1], limit.size(seen.task.spec.sandbox)
    what = "Processes and threads" if limit.verdict == "pids" else limit.setting.capitalize()
    lines = [f"{what} in use: {limit.show(limit.used(sample))} of {limit.show(size)}."]
    if limit.verdict == "memory" and sample.disk and sample.disk >= size / 10:
        lines.append(f"Files in /workspace are held in memory: {format_size(sample.disk)}.")
    return lines


def _diagnosis(seen: Observation, limit: ResourceLimit, evidence: list[str]) -> Diagnosis:
    task, spec = seen.task, seen.task.spec.sandbox
    fix = raise_limit(limit.verdict, limit.size(spec), spec)
    amount = limit.show(limit.raised(limit.size(spec)))
    # A larger workspace needs a fresh sandbox, which a running block would never see.
    restart = seen.running is not None and limit.verdict == "disk"
    raising = change_limits("set", task.id, {limit.setting: amount.lower()})
    then = advise(" and ", interrupt(task.id)) if restart else ""
    otherwise = advise(", or ask the team to use less with ", say(task.id), ".")
    return Diagnosis.of(
        limit.verdict,
        evidence,
        advise(f"Raise {limit.noun} with ", raising, then, otherwise),
        fix.model_copy(update={"action": "interrupt" if restart else None}),
    )


def raise_limit(cause: str, met: int, spec: SandboxSpec) -> Fix:
    """Doubles the limit that was `met`, unless it is higher by now."""
    limit = next(limit for limit in _LIMITS if limit.verdict == cause)
    raised = max(limit.raised(met), limit.size(spec))
    amount = limit.show(raised)
    return Fix(
        label=f"raise {limit.noun} to {amount}",
        adjust=Adjustment.model_validate({limit.setting: raised}),
        say=f"I raised {limit.noun} to {amount}. Run again whatever failed at the old limit.",
    )


def _round_up(size: int) -> int:
    """To a size that is written exactly, so that the key and the command do the same."""
    step = GIB
    if size < GIB:
        step = MIB
    elif size < 10 * GIB:
        step = GIB // 2
    return math.ceil(size / step) * step
