"""Which requests are decided without a person, and how."""

from dataclasses import dataclass
from typing import Literal

from sandtower.core import hosts
from sandtower.core.requests import Request
from sandtower.core.rules import judge
from sandtower.core.state import Task


@dataclass(frozen=True)
class Settled:
    """A decision that was made without a person. `by` names the rule or mode that made it."""

    decision: Literal["approved", "denied"]
    by: str
    reason: str = ""


@dataclass(frozen=True)
class Ask:
    """A person must decide. `why` is set if a rule wants that, or cannot be sure."""

    why: str = ""


def forbidden(task: Task, request: Request) -> Settled | None:
    """The denial, if a rule denies the request. Nothing overrides it."""
    ruling = judge(task.spec.approval.rules, request)
    return _by_rule("denied", ruling.rule) if ruling and ruling.action == "deny" else None


def settle(task: Task, request: Request) -> Settled | Ask:
    """Rules come first. The approval mode and grants decide only what no rule speaks of."""
    mode = task.spec.approval.mode
    ruling = judge(task.spec.approval.rules, request)
    if ruling and ruling.action == "deny":
        return _by_rule("denied", ruling.rule)
    if request.kind == "network" and (settled := _by_allowlist(task, request)):
        return settled
    if ruling and ruling.action == "allow":
        return _by_rule("approved", ruling.rule)
    if mode == "deny":
        return Settled("denied", "--approve deny", "This task may do only what a rule allows.")
    if ruling:
        return Ask(ruling.why)
    if request.kind == "code" and mode == "auto":
        return Settled("approved", "auto")
    if request.kind == "code" and task.grant and grant_obstacle(task) is None:
        return Settled("approved", f"{task.grant} grant")
    return Ask()


def grant_obstacle(task: Task) -> str | None:
    """Why the rest of this task cannot be approved in advance."""
    if task.alarms:
        return "its sandbox was changed from outside"
    if task.spec.network.mode != "none":
        return "it has a network"
    return None if task.spec.sealed else "it has a writable mount"


def _by_allowlist(task: Task, request: Request) -> Settled | None:
    network = task.spec.network
    if network.mode == "none":
        return Settled("denied", "--network none", "This task has no network.")
    if hosts.matches(network.allow, *hosts.split_host(request.content)):
        return Settled("approved", "allowlist")
    if network.mode == "allowlist":
        return Settled("denied", "allowlist", "It is not on this task's allowlist.")
    return None


def _by_rule(decision: Literal["approved", "denied"], name: str | None) -> Settled:
    reason = f'The rule "{name}" denies it.' if decision == "denied" else ""
    return Settled(decision, f'rule "{name}"', reason)
