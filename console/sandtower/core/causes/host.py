"""A task that waits for the host: for a core, or for its sandbox."""

from sandtower.core.advice import SLOTS, advise
from sandtower.core.causes.facts import describe_position, describe_waiting
from sandtower.core.clock import MOST_WAITING
from sandtower.core.readings import HostLoad
from sandtower.core.units import format_duration
from sandtower.core.verdicts import SILENCE, Diagnosis, Observation

LIGHTEN = "stop other work on the host, give the engine more cores, or pause some tasks"


def is_starved(seen: Observation) -> bool:
    """A block that has been silent for long in its own time is judged as on an idle host."""
    return seen.running is not None and seen.starved and seen.silent < SILENCE


def starved(seen: Observation) -> Diagnosis:
    budget, sample = seen.task.spec.budget, seen.samples[-1]
    allowed = 100 * seen.task.spec.sandbox.cpus
    evidence = (
        describe_host(sample.host),
        f"The block waits for a core, and gets {sample.cpu:.0f}% of the {allowed:.0f}% allowed.",
        f"It has used {format_duration(seen.elapsed)} of its "
        f"{format_duration(budget.block_timeout)}.",
        *describe_waiting(seen),
        *describe_position(seen),
    )
    most = format_duration(MOST_WAITING * budget.block_timeout)
    waits = f"It goes on by itself, and may wait for {most} in all. To speed it up, {LIGHTEN}. "
    return Diagnosis.of("starved", evidence, advise(waits, SLOTS, " lets fewer tasks run at once."))


def sandbox_awaited(seen: Observation) -> Diagnosis:
    doing = "starting" if seen.awaits_sandbox == "start" else "handing over its files"
    evidence = [f"The model has replied, and the sandbox is still {doing}."]
    if seen.host and seen.host.saturated:
        evidence.append(describe_host(seen.host))
    remedy = "It goes on by itself. If this lasts, check the back end with `sandtower doctor`."
    return Diagnosis(verdict="sandbox", evidence=tuple(evidence), remedy=remedy)


def describe_host(host: HostLoad | None) -> str:
    if host is None:
        return "The host has no core to spare."
    word = "saturated" if host.saturated else "recovering"
    return f"The host is {word}: {host.describe()}."
