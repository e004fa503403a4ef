"""A task that has a network, and wants a host that it may not reach."""

import re

from sandtower.core.advice import advise, change_limits, say
from sandtower.core.causes.facts import describe_position, is_quiet, last_lines
from sandtower.core.events import HostBlocked
from sandtower.core.hosts import join_host, matches
from sandtower.core.policy import forbidden
from sandtower.core.requests import Request
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix, Observation

_FORBIDDEN_STATUS = re.compile(r"\b403\b")
_RECENT = 3.0
_HOSTS_SHOWN = 3


def standing_refusals(seen: Observation, spinning: bool) -> list[HostBlocked]:
    """Those of the latest block that still keep it from its work, newest first."""
    started = seen.block_started
    refusals = [
        refusal
        for refusal in reversed(seen.task.blocked)
        if started is not None and refusal.at >= started and not _allowed_since(seen, refusal)
    ]
    if refusals and seen.running and not _still_trying(seen, refusals[0], spinning):
        return []
    return refusals[:_HOSTS_SHOWN]


def describe(refusal: HostBlocked) -> str:
    return one_line(f"{join_host(refusal.host, refusal.port)} was blocked: {refusal.reason}", 400)


def host_refused(seen: Observation, refusals: list[HostBlocked]) -> Diagnosis:
    task, refusal = seen.task, refusals[0]
    host = join_host(refusal.host, refusal.port)
    tell = advise("the team to do without it: ", say(task.id), ".")
    # One key never overrules a deny rule, nor opens an address that the operator has not seen.
    if stands_regardless(seen, refusal):
        remedy = advise("Tell ", tell)
        fix = do_without(host).model_copy(update={"action": "interrupt" if seen.running else None})
    else:
        allowing = change_limits("set", task.id, {"allow_host": host})
        remedy = advise("Allow it with ", allowing, ", or tell ", tell)
        fix = allow_host(host)
    evidence = (*map(describe, refusals), *describe_position(seen))
    return Diagnosis.of("network", evidence, remedy, fix)


def allow_host(host: str) -> Fix:
    return Fix(
        label=f"allow {host}",
        adjust=Adjustment(allow_host=host),
        say=f"You may now reach {host}. Run again what failed for lack of it.",
    )


def do_without(host: str) -> Fix:
    return Fix(
        label="tell the team to do without it",
        say=f"{host} is blocked and stays so. Finish without it.",
    )


def _still_trying(seen: Observation, refusal: HostBlocked, spinning: bool) -> bool:
    if is_quiet(seen):
        return not spinning
    host = join_host(refusal.host, refusal.port)
    lines = last_lines(seen.output)
    complains = any(host in line or _FORBIDDEN_STATUS.search(line) for line in lines)
    return complains or seen.now - refusal.at <= _RECENT


def _allowed_since(seen: Observation, refusal: HostBlocked) -> bool:
    network = seen.task.spec.network
    listed = network.mode != "none" and matches(network.allow, refusal.host, refusal.port)
    return listed and not stands_regardless(seen, refusal)


def stands_regardless(seen: Observation, refusal: HostBlocked) -> bool:
    """Whether the host would still be refused if it were on the allowlist."""
    task, host = seen.task, join_host(refusal.host, refusal.port)
    request = Request(
        id="", task=task.id, task_name=task.name, kind="network", content=host, sha256="", at=0
    )
    return host in seen.not_public or forbidden(task, request) is not None
