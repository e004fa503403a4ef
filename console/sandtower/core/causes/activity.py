"""A silent block either spins or waits."""

import re

from sandtower.core.advice import advise, change_limits, interrupt
from sandtower.core.causes.facts import (
    describe_position,
    describe_silence,
    describe_waiting,
    fresh_samples,
)
from sandtower.core.readings import Process, Sample
from sandtower.core.text import one_line
from sandtower.core.units import format_duration
from sandtower.core.verdicts import Diagnosis, Fix, Observation

# Percent of one core. On a crowded machine a spinning block gets far less than it may use.
_BUSY_THOUGH_CAUGHT_ASLEEP = 20.0
_BUSY_IF_CAUGHT_RUNNING = 2.0
_THROTTLED = 50.0
_WAITS = {
    "It is sleeping.": r"\bsleep\b|nanosleep",
    "It waits for a lock, a queue or another thread.": r"\.(acquire|join)\(|threading\.py|\block",
    "It waits for a child process.": r"subprocess|do_wait|waitpid",
    "It waits on a socket.": r"socket|\.(accept|recv|serve_forever)\(|selectors",
    "It waits on a pipe or for input.": r"pipe|fifo|stdin|\binput\(|\.read(line)?\(",
}


def judge_silence(seen: Observation) -> Diagnosis:
    samples = fresh_samples(seen)[-2:]
    spinning = _spins(seen, samples)
    task, places = seen.task, describe_position(seen)
    evidence = [describe_silence(seen), *describe_waiting(seen), _cpu_use(seen, samples), *places]
    if not spinning:
        evidence += _waits(seen)
    timeout = format_duration(4 * task.spec.budget.block_timeout)
    more = {"block_timeout": timeout}
    if spinning and samples and (samples[-1].throttled or 0) >= _THROTTLED:
        more["cpus"] = f"{2 * task.spec.sandbox.cpus:g}"
    doing = "kept the CPU busy" if spinning else "waited"
    message = (
        f"Your block {doing} for {format_duration(seen.silent)} with no output, so I stopped it."
    )
    stop = advise("Stop the block with ", interrupt(task.id), ", and the team goes on. ")
    return Diagnosis.of(
        "cpu" if spinning else "blocked",
        evidence,
        advise(stop, "If it only needs longer, use ", change_limits("set", task.id, more), "."),
        fix=Fix(
            label="interrupt the block",
            say="\n".join([f"{message} Find a way that finishes.", *places]),
            action="interrupt",
        ),
    )


def _spins(seen: Observation, samples: list[Sample]) -> bool:
    half_allowed = 50 * seen.task.spec.sandbox.cpus
    if not samples:  # a crowded host is also slow to send figures
        return bool(seen.samples and seen.samples[-1].ready)
    caught = [sample for sample in samples if sample.ready]
    if not caught and any(sample.rivals for sample in samples):
        return False
    if caught == samples:
        return True
    busy = min(_BUSY_IF_CAUGHT_RUNNING if caught else _BUSY_THOUGH_CAUGHT_ASLEEP, half_allowed)
    # A sample covers the second before it, which may be the imports ahead of a long wait.
    return all(sample.cpu >= busy for sample in samples)


def _busy_neighbour(seen: Observation) -> Process | None:
    others = (process for process in seen.processes if process.role in ("background", "shell"))
    return next((process for process in others if process.state == "R"), None)


def _cpu_use(seen: Observation, samples: list[Sample]) -> str:
    if not samples:
        return "The sandbox has sent no recent figures, so its CPU use is unknown."
    latest = samples[-1]
    use = f"CPU is at {latest.cpu:.0f}% of the {100 * seen.task.spec.sandbox.cpus:.0f}% allowed"
    if latest.throttled and latest.throttled >= _THROTTLED:
        return f"{use}, and held back by that limit {latest.throttled:.0f}% of the time."
    return f"{use}."


def _waits(seen: Observation) -> list[str]:
    own = [process for process in seen.processes if process.role == "block"]
    found = []
    if any(process.state == "T" for process in own):
        found.append("One of its processes was stopped by a signal.")
    clues = [f"{frame.file} {frame.source}" for stack in seen.stacks for frame in stack.frames[:1]]
    clues = clues or [f"{process.command} {process.waiting_in}" for process in own[-1:]]
    for clue in clues:
        matching = [text for text, sign in _WAITS.items() if re.search(sign, clue)]
        found += matching[:1]
    if neighbour := _busy_neighbour(seen):
        found.append(f"The CPU goes to another process: {one_line(neighbour.command, 80)}")
    return list(dict.fromkeys(found))
