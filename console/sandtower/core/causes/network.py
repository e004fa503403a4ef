"""A task that tries to use a network it lacks, or a host that it may not reach."""

import contextlib
import functools
import re
import shlex

from sandtower.core.blocks import Code
from sandtower.core.causes.facts import is_quiet, last_block, last_lines, latest_work, whereabouts
from sandtower.core.errors import UsageError
from sandtower.core.events import HostBlocked
from sandtower.core.hints import find_hints
from sandtower.core.hosts import NOT_PUBLIC, is_loopback, join_host, matches, normal_host
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix, Observation

_NO_NETWORK = re.compile(
    r"Temporary failure (in name resolution|resolving)|Name or service not known"
    r"|Network is unreachable|Could not resolve host|Failed to resolve|unable to resolve host"
    r"|NameResolutionError|gaierror|EAI_AGAIN|bad address '"
)
_PROXY_REFUSAL = re.compile(r"Sandtower: \S+ is blocked|\b403\b")
_INSTALL = re.compile(r"\bpip3?\b\W+install\b")
_HOST = r"([\w.-]{1,253})"
_NAMED_IN_OUTPUT = re.compile(rf"(?:host=|resolve host:? |resolve |resolving )['\"]?{_HOST}")
_NAMED_IN_CODE = re.compile(
    rf"(?:\b(?:https?|wss?|ftp)://(?:[^/\s@]{{1,200}}@)?"
    rf"|(?:connect|[cC]onnection|gethostbyname|getaddrinfo)\(\(?['\"]){_HOST}"
)
_RECENT = 3.0
_HOSTS_SHOWN = 3


def network_lacking(seen: Observation, spinning: bool = False) -> Diagnosis | None:
    """Judges the running block, or else the last one."""
    work = latest_work(seen)
    if work is None:
        return None
    if seen.task.spec.network.mode == "none":
        return _no_network(seen, *work, spinning)
    return _refused(seen, spinning)


def _no_network(seen: Observation, code: Code, output: str, spinning: bool) -> Diagnosis | None:
    lines = last_lines(output) if seen.running else last_lines(output, 40)
    errors = [line for line in lines if _NO_NETWORK.search(line)]
    waiting = seen.running is not None and is_quiet(seen) and not spinning
    if not errors and not waiting:
        return None
    block = last_block(seen)
    failed = not seen.running and block is not None and block.outcome != "ok"
    uses_network, named = _read(code)
    # Such words may be data, as in a log that the task reads, and a URL may be only a string.
    if not (errors and failed) and not (uses_network and (errors or named)):
        return None
    host = _outside_host(_NAMED_IN_OUTPUT, "\n".join(errors)) or named
    evidence = [f"The task has no network, and its code wants {host or 'one'}."]
    evidence += [f"The block printed: {_around(line)}" for line in errors[-1:]]
    task = seen.task.id
    # A block that is already running has no proxy variables, so it must start again.
    then = f", then `sandtower interrupt {task}`" if seen.running else ""
    return Diagnosis(
        verdict="network",
        evidence=(*evidence, *whereabouts(seen)),
        remedy=(
            f"Have it ask you for each host with `sandtower set {task} --network ask`{then}. "
            f'Or tell the team to do without: `sandtower say {task} "..."`.'
        ),
        fix=Fix(
            label="switch the network to ask",
            adjust=Adjustment(network="ask"),
            say=(
                "You now have network access through the proxy in http_proxy and https_proxy, "
                "and I approve each host. Run again what failed for lack of it."
            ),
            action="interrupt" if seen.running else None,
        ),
    )


def _refused(seen: Observation, spinning: bool) -> Diagnosis | None:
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


@functools.lru_cache(maxsize=64)  # a silent block is judged again every second
def _read(code: Code) -> tuple[bool, str | None]:
    """Whether the code uses the network, and the first outside host that it names."""
    host = _outside_host(_NAMED_IN_CODE, code.code)
    if _INSTALL.search(code.code) and "--no-index" not in code.code:
        return True, host or "pip's package index"
    return any(hint.kind == "network" for hint in find_hints(code.language, code.code)), host


def _outside_host(pattern: re.Pattern[str], text: str) -> str | None:
    for match in pattern.finditer(text):
        with contextlib.suppress(UsageError):
            if not is_loopback(host := normal_host(match[1])):
                return host
    return None


def _around(line: str) -> str:
    """Libraries wrap the cause in so much else that it comes at the end of a very long line."""
    line = one_line(line[-1000:], 2000)
    return line if len(line) <= 160 else "…" + line[-159:]
