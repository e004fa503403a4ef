"""Commands on the approval queue, standing approvals, rules and the audit trail."""

import asyncio
import functools
from collections.abc import Collection, Sequence

from sandtower.core import events as ev
from sandtower.core import rules
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.policy import forbidden, grant_obstacle
from sandtower.core.racing import first_of
from sandtower.core.rehearsal import Rehearsal
from sandtower.core.requests import AuditEntry, Grant, Request, Scope
from sandtower.core.spec import Adjustment, Rule
from sandtower.core.state import Task
from sandtower.core.text import digest, one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.protocol.streams import ByteStream
from sandtower.settings.adjust import adjusted
from sandtower.settings.config import append_rule
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import audit
from sandtower.supervisor.task.rehearsing import rehearse

_SCOPES = {
    "code": ("once", "task", "batch"),
    "network": ("once", "task", "always"),
    "tool": ("once",),
}
_PREVIEWED = 1000


async def on_requests(caller: Caller, command: cmd.ListRequests) -> list[Request]:
    return caller.services.approvals.pending()


async def on_decide(caller: Caller, command: cmd.Decide) -> cmd.Decisions:
    if command.edited is not None and not command.approve:
        raise UsageError("Edited code can only be approved.")
    if command.approve:
        await caller.journal.make_room()
    scope = command.scope if command.approve else "once"
    if scope == "always":
        requests, _ = await _allowed(caller, command)
        for host in dict.fromkeys(request.content for request in requests):
            await _add_rule(caller, Rule(name=f"allow {host}", action="allow", hosts=(host,)))
    requests, problems = await _allowed(caller, command)
    # Nothing awaits between that and `conclude`, which makes the first decision the only one.
    decisions = [
        ev.Decided(
            task=request.task,
            request=request.id,
            decision="approved" if command.approve else "denied",
            by=caller.hello.by,
            reason=command.reason,
            scope=scope,
            edited=None if command.edited == request.content else command.edited,
        )
        for request in requests
    ]
    caller.services.approvals.conclude(decisions)
    if scope != "once":
        await _widen(caller, requests, scope)
    return cmd.Decisions(decided=requests, problems=problems)


async def on_rehearse(caller: Caller, command: cmd.Rehearse, stream: ByteStream) -> Rehearsal:
    async def result() -> Rehearsal:
        request = _waiting_request(caller, command.request, "rehearsed")
        if request.kind != "code":
            what = "a connection" if request.kind == "network" else "a tool call on the host"
            raise UsageError(f"Request {request.id} is for {what}. Only code can be rehearsed.")
        live, by = caller.scheduler.live[request.task], caller.hello.by
        run = functools.partial(rehearse, caller.services, live, request, by)
        return await caller.services.rehearsals.result(request, by, run)

    return await first_of(result(), stream.hung_up())


async def on_grant(caller: Caller, command: cmd.SetGrant) -> cmd.Outcome:
    task = caller.ledger.find(command.task, destructive=command.grant is not None)
    if task.ended and command.grant != "batch":
        raise SandtowerError(f"{task.label} is {task.state}.")
    if command.grant:
        _require_grantable(task)
    outcome = _set_grant(caller, task, command.grant)
    await caller.services.approvals.reconsider({task.id for task in outcome.tasks})
    return outcome.model_copy(update={"tasks": [caller.ledger.task(t.id) for t in outcome.tasks]})


async def on_rule(caller: Caller, command: cmd.AddRule) -> None:
    await _add_rule(caller, command.rule)


async def on_preview(caller: Caller, command: cmd.PreviewRule) -> list[AuditEntry]:
    recent = await caller.journal.query_in_thread(audit.entries, limit=_PREVIEWED)
    return await asyncio.to_thread(_would_match, command.rule, recent)


async def on_audit(caller: Caller, command: cmd.GetAudit) -> list[AuditEntry]:
    journal, task = caller.journal, command.task
    if task is not None:
        try:
            task = caller.ledger.find(task).id
        except UsageError:
            if (task := journal.query_now(audit.find_task, task)) is None:
                raise
    return await journal.query_in_thread(
        audit.entries, task, command.since, command.until, command.limit
    )


async def _allowed(caller: Caller, command: cmd.Decide) -> tuple[list[Request], list[str]]:
    """The waiting requests on which this decision may be made now, and a line for each other."""
    requests, problems = _still_waiting(caller, command)
    if not command.approve:
        return requests, problems
    to_run = requests
    if (edited := command.edited) is not None:
        to_run = [await _as_edited(caller, request, edited) for request in requests]
    rulings = await caller.services.approvals.judge(forbidden, to_run)
    denials = {request.id: ruling for request, ruling in zip(to_run, rulings, strict=True)}
    # Again, since any of them may have been decided or withdrawn while the rules were judged.
    requests, later = _still_waiting(caller, command, only=denials.keys())
    for request in requests:
        if denial := denials[request.id]:
            later.append(f"Request {request.id} cannot be approved. {denial.reason}")
    return [request for request in requests if not denials[request.id]], problems + later


async def _as_edited(caller: Caller, request: Request, code: str) -> Request:
    edited = request.model_copy(update={"content": code, "sha256": digest(code)})
    live = caller.scheduler.live.get(request.task)
    return await live.with_usage(edited) if live else edited


def _still_waiting(
    caller: Caller, command: cmd.Decide, only: Collection[str] | None = None
) -> tuple[list[Request], list[str]]:
    accepted: dict[str, Request] = {}
    problems = []
    for seen in command.requests:
        try:
            if only is None or seen.id in only:
                request = _waiting_request(caller, seen, "decided")
                if command.approve:
                    _check_approval(caller.ledger.task(request.task), request, command)
                accepted[seen.id] = request
        except UsageError:
            raise
        except SandtowerError as error:
            problems.append(str(error))
    return list(accepted.values()), problems


async def _widen(caller: Caller, approved: list[Request], scope: Scope) -> None:
    """Let the approvals also cover what these tasks, or their batches, ask later."""
    granted: list[Task] = []
    for request in approved:
        task = caller.ledger.task(request.task)
        if request.kind == "network":
            spec = adjusted(task.spec, Adjustment(allow_host=request.content))
            caller.ledger.emit(ev.SpecChanged(task=task.id, spec=spec))
        elif scope in ("task", "batch") and task.grant not in (scope, "batch"):
            granted += _set_grant(caller, task, scope).tasks
    await caller.services.approvals.reconsider({task.id for task in granted})


def _waiting_request(caller: Caller, seen: cmd.Seen, done: str) -> Request:
    """The request that was seen, if it still waits. `done` says what is to be done to it."""
    request = caller.services.approvals.get(seen.id)
    if request is None:
        if fate := caller.journal.query_now(audit.fate, seen.id):
            raise SandtowerError(f"Request {seen.id} was already {fate[0]} by {fate[1]}.")
        raise UsageError(f"No request {one_line(seen.id)!r}. `sandtower approvals` lists them.")
    if seen.sha256 is not None and seen.sha256.lower() != request.sha256:
        raise SandtowerError(
            f"The sha256 does not match the content of request {seen.id}, so nothing was {done}."
        )
    if (live := caller.scheduler.live.get(request.task)) is None or live.closing:
        raise SandtowerError(f"Request {seen.id} is being withdrawn, since its task is ending.")
    return request


def _check_approval(task: Task, request: Request, command: cmd.Decide) -> None:
    if command.scope not in _SCOPES[request.kind]:
        scopes = ", ".join(_SCOPES[request.kind])
        raise UsageError(f"A {request.kind} request can be approved with these scopes: {scopes}.")
    if request.kind == "code" and command.scope != "once":
        _require_grantable(task)
    if (edited := command.edited) is not None:
        limit = task.spec.limits.code
        if request.kind != "code":
            raise UsageError(f"Request {request.id} is not code, so it cannot be edited.")
        if not edited.strip():
            raise UsageError("The edited code is empty. To run nothing, deny the request.")
        if len(edited.encode()) > limit:
            raise UsageError(f"The code is over {format_size(limit)}, the limit of limits.code.")


def _require_grantable(task: Task) -> None:
    if obstacle := grant_obstacle(task):
        raise SandtowerError(f"{task.label} is approved block by block, because {obstacle}.")


def _set_grant(caller: Caller, task: Task, grant: Grant | None) -> cmd.Outcome:
    covered: Sequence[Task] = [task]
    if (grant or task.grant) == "batch":
        batch = [other for other in caller.ledger.live.values() if other.batch == task.batch]
        covered = [other for other in batch if grant or other.grant == "batch"]
    obstacles = {other.id: why for other in covered if grant and (why := grant_obstacle(other))}
    changed = [other for other in covered if other.id not in obstacles and other.grant != grant]
    action, text = ("grant", f"the rest of the {grant}") if grant else ("revoke", "")
    caller.ledger.emit(
        *(caller.intervention(other, action, text) for other in changed),
        *(ev.Granted(task=other.id, grant=grant, by=caller.hello.by) for other in changed),
    )
    return cmd.Outcome(
        tasks=[caller.ledger.task(other.id) for other in changed],
        warnings=[
            f"{o.label} is left out: {obstacles[o.id]}." for o in covered if o.id in obstacles
        ],
    )


async def _add_rule(caller: Caller, rule: Rule) -> None:
    await asyncio.to_thread(append_rule, caller.services.home, rule)
    events: list[ev.Event] = []
    for task in caller.ledger.live.values():
        old = task.spec.approval
        if rule in old.rules:
            continue
        approval = old.model_copy(update={"rules": (*old.rules, rule)})
        spec = task.spec.model_copy(update={"approval": approval})
        events.append(caller.intervention(task, "rule", f'added "{rule.name}" ({rule.action})'))
        events.append(ev.SpecChanged(task=task.id, spec=spec))
    caller.ledger.emit(*events)


def _would_match(rule: Rule, recent: list[AuditEntry]) -> list[AuditEntry]:
    asked = [entry for entry in recent if entry.request]
    fields = {"task", "task_name", "kind", "content", "sha256", "at", "language"}
    return [
        entry
        for entry in reversed(asked)
        if rules.matches(rule, Request(id="", **entry.model_dump(include=fields)))
    ]
