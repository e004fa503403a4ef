"""A task that has a network, and wants a host that it may not reach."""

import re
import shlex

from sandtower.core.causes.facts import is_quiet, last_lines, whereabouts
from sandtower.core.events import HostBlocked
from sandtower.core.hosts import NOT_PUBLIC, join_host, matches
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix, Observation

_PROXY_REFUSAL = re.compile(r"Sandtower: \S+ is blocked|\b403\b")
_RECENT = 3.0
_HOSTS_SHOWN = 3


def host_refused(seen: Observation, spinning: bool) -> Diagnosis | None:
    task, started = seen.task, seen.block_started
    refusals = [
        refusal
        for refusal in task.blocked
        if started is not None and refusal.at >= started and not _allowed_since(seen, refusal)
    ]
    if not refusals or (seen.running and not _still_trying(seen, refusals[-1], spinning)):
        return None
    evidence = [
        one_line(f"{join_host(refusal.host, refusal.port)} was blocked: {refusal.reason}", 400)
        for refusal in reversed(refusals[-_HOSTS_SHOWN:])
    ]
    refusal = refusals[-1]
    host = join_host(refusal.host, refusal.port)
    tell = f'the team to do without it: `sandtower say {task.id} "..."`.'
    # One key never overrules a deny rule, nor opens an address that the operator has not seen.
    if _denied_by_rule(seen, refusal) or refusal.reason.startswith(NOT_PUBLIC):
        remedy = f"Tell {tell}"
        fix = Fix(
            label="tell the team to do without it",
            say=f"{host} is blocked and stays so. Finish without it.",
            action="interrupt" if seen.running else None,
        )
    else:
        command = f"sandtower set {task.id} --allow-host {shlex.quote(host)}"
        remedy = f"Allow it with `{command}`, or tell {tell}"
        fix = Fix(
            label=f"allow {host}",
            adjust=Adjustment(allow_host=host),
            say=f"You may now reach {host}. Run again what failed for lack of it.",
        )
    return Diagnosis(
        verdict="network", evidence=(*evidence, *whereabouts(seen)), remedy=remedy, fix=fix
    )


def _still_trying(seen: Observation, refusal: HostBlocked, spinning: bool) -> bool:
    if is_quiet(seen):
        return not spinning
    complains = any(_PROXY_REFUSAL.search(line) for line in last_lines(seen.output))
    return complains or seen.now - refusal.at <= _RECENT


def _allowed_since(seen: Observation, refusal: HostBlocked) -> bool:
    if _denied_by_rule(seen, refusal) or refusal.reason.startswith(NOT_PUBLIC):
        return False
    return matches(seen.task.spec.network.allow, refusal.host, refusal.port)


def _denied_by_rule(seen: Observation, refusal: HostBlocked) -> bool:
    rules = [rule for rule in seen.task.spec.approval.rules if rule.action == "deny"]
    return any(matches(r.hosts or (), refusal.host, refusal.port, any_port=True) for r in rules)
