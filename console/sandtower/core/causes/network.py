"""A task that tries to use a network it lacks."""

import contextlib
import functools
import re
from typing import NamedTuple

from sandtower.core.advice import advise, change_limits, interrupt, say
from sandtower.core.blocks import Code
from sandtower.core.causes.facts import (
    describe_position,
    is_quiet,
    last_block,
    last_lines,
    latest_work,
)
from sandtower.core.causes.refusals import describe, host_refused, standing_refusals
from sandtower.core.errors import UsageError
from sandtower.core.hints import find_hints
from sandtower.core.hosts import is_loopback, normal_host
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix, Observation

_NO_NETWORK = re.compile(
    r"Temporary failure (in name resolution|resolving)|Name or service not known"
    r"|Network is unreachable|Could not resolve host|Failed to resolve|unable to resolve host"
    r"|NameResolutionError|gaierror|EAI_AGAIN|bad address '"
)
_INSTALL = re.compile(r"\bpip3?\b\W+install\b")
_HOST = r"([\w.-]{1,253})"
_OUTSIDE_NAME = r"(?!127\.)[\w-]+(\.[\w-]+)+"
_NAMED_IN_OUTPUT = re.compile(rf"(?:host=|resolve host:? |resolve |resolving )['\"]?{_HOST}")
_NAMED_IN_CODE = re.compile(
    rf"(?:\b(?:https?|wss?|ftp)://(?:[^/\s@]{{1,200}}@)?"
    rf"|(?:connect|[cC]onnection|gethostbyname|getaddrinfo)\(\(?['\"]){_HOST}"
)
_LOOPBACK_URL = re.compile(r"https?://((?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]+)?)")
_REFUSED = re.compile(r"Connection refused|Failed to connect to")
_SERVES = re.compile(r"\.(bind|listen)\(|[sS]erver|serve\b|uvicorn|[fF]lask|&\s*$|Popen", re.M)

OPEN_NETWORK = Fix(
    label="switch the network to ask",
    adjust=Adjustment(network="ask"),
    say=(
        "You now have network access through the proxy in http_proxy and https_proxy, "
        "and I approve each host. Run again what failed for lack of it."
    ),
)


class Wanted(NamedTuple):
    """Signs that code wants a network."""

    host: str | None  # the outside host, if one is named
    evidence: list[str]


def network_lacking(seen: Observation, spinning: bool = False) -> Diagnosis | None:
    """Judges the running block, or else the last one."""
    if latest_work(seen) is None:
        return None
    refusals = standing_refusals(seen, spinning)
    if seen.task.spec.network.mode != "none":
        return host_refused(seen, refusals) if refusals else _ignoring_the_proxy(seen)
    # A task that was cut off still has its proxy, which knows what it wants.
    if refusals:
        return _no_network(seen, list(map(describe, refusals)))
    wanted = network_wanted(seen, spinning)
    return _no_network(seen, wanted.evidence) if wanted else None


def network_wanted(seen: Observation, spinning: bool = False) -> Wanted | None:
    """By the running block or else the last one, where there is no proxy to see it try."""
    work = latest_work(seen)
    if work is None or seen.task.spec.network.mode != "none":
        return None
    code, output = work
    lines = last_lines(output) if seen.running else last_lines(output, 40)
    errors = [line for line in lines if _NO_NETWORK.search(line)]
    refusals = [line for line in lines if _REFUSED.search(line)]
    # In a pod, a connection to an outside address is not refused but goes unanswered.
    silences = [line for line in lines if "Connection timed out" in line]
    if errors:
        uses_network, named = _read(code)
        block = None if seen.running else last_block(seen)
        # In the output of code that succeeds, such words may be data, as from a log.
        if not uses_network and (block is None or block.outcome == "ok"):
            return None
        host = _outside_host(_NAMED_IN_OUTPUT, "\n".join(errors)) or named or "one"
    elif refusals and (local := _server_on_the_host(seen, code)):
        host, errors = local, refusals
    elif silences and (named := _read(code)[1]):
        host, errors = named, silences
    elif seen.running and is_quiet(seen) and not spinning:
        uses_network, named = _read(code)
        if not uses_network or named is None:
            return None
        host = named
    else:
        return None
    printed = [f"The block printed: {_end_of(line)}" for line in errors[-1:]]
    evidence = [f"The task has no network, and its code wants {host}.", *printed]
    return Wanted(host if re.fullmatch(_OUTSIDE_NAME, host) else None, evidence)


def _server_on_the_host(seen: Observation, code: Code) -> str | None:
    """A loopback URL means the operator's machine, unless the task has started a server."""
    url = _LOOPBACK_URL.search(code.code)
    sources = (code.code, *(block.code for block in seen.blocks))
    if url is None or any(map(_SERVES.search, sources)):
        return None
    return url[1]


def _no_network(seen: Observation, evidence: list[str]) -> Diagnosis:
    task = seen.task.id
    # A block that is already running has no proxy variables, so it must start again.
    then = advise(", then ", interrupt(task)) if seen.running else ""
    opening = change_limits("set", task, {"network": "ask"})
    otherwise = advise(". Or tell the team to do without: ", say(task), ".")
    return Diagnosis.of(
        "network",
        (*evidence, *describe_position(seen)),
        advise("Have it ask you for each host with ", opening, then, otherwise),
        fix=OPEN_NETWORK.model_copy(update={"action": "interrupt" if seen.running else None}),
    )


def _ignoring_the_proxy(seen: Observation) -> Diagnosis | None:
    errors = [line for line in last_lines(seen.output) if _NO_NETWORK.search(line)]
    if not (seen.running and errors and _read(seen.running)[0]):
        return None
    return Diagnosis.of(
        verdict="network",
        evidence=(
            "The block ignores the proxy, or began before the task had one.",
            f"The block printed: {_end_of(errors[-1])}",
            *describe_position(seen),
        ),
        advice=advise("Stop it with ", interrupt(seen.task.id), ", so that the team tries anew."),
        fix=Fix(
            label="interrupt, and point the team at the proxy",
            say="Only the proxy in http_proxy and https_proxy reaches the network. Use it.",
            action="interrupt",
        ),
    )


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


def _end_of(line: str) -> str:
    """Libraries wrap the cause in so much else that it comes at the end of a very long line."""
    line = one_line(line[-1000:], 2000)
    return line if len(line) <= 160 else "…" + line[-159:]
