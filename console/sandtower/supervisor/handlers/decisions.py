"""Commands on the approval queue, standing approvals, rules and the audit trail."""

import sqlite3
from collections.abc import Sequence

from sandtower.core import events as ev
from sandtower.core import rules
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.policy import forbidden, grant_obstacle
from sandtower.core.requests import AuditEntry, Grant, Request
from sandtower.core.spec import Adjustment, Rule
from sandtower.core.state import Task
from sandtower.core.text import digest, one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.settings.adjust import adjusted
from sandtower.settings.config import append_rule
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.journal import audit

_SCOPES = {
    "code": ("once", "task", "batch"),
    "network": ("once", "task", "always"),
    "tool": ("once",),
}
_PREVIEWED = 1000


async def on_requests(session: Session, command: cmd.ListRequests) -> list[Request]:
    return session.services.approvals.pending()


async def on_decide(session: Session, command: cmd.Decide) -> cmd.Decisions:
    # Nothing here awaits, which is what makes the first decision the only one.
    if command.edited is not None and not command.approve:
        raise UsageError("Edited code can only be approved.")
    accepted: dict[str, Request] = {}
    problems = []
    for seen in command.requests:
        try:
            accepted[seen.id] = _check(session, seen, command)
        except UsageError:
            raise
        except SandtowerError as error:
            problems.append(str(error))
    requests = list(accepted.values())
    scope = command.scope if command.approve else "once"
    if scope == "always":
        for host in dict.fromkeys(request.content for request in requests):
            _add_rule(session, Rule(name=f"allow {host}", action="allow", hosts=(host,)))
    decisions = [
        ev.Decided(
            task=request.task,
            request=request.id,
            decision="approved" if command.approve else "denied",
            by=session.hello.by,
            reason=command.reason,
            scope=scope,
            edited=None if command.edited == request.content else command.edited,
        )
        for request in requests
    ]
    session.services.approvals.conclude(decisions)
    for request in requests if scope != "once" else ():
        task = session.ledger.task(request.task)
        if request.kind == "network":
            spec = adjusted(task.spec, Adjustment(allow_host=request.content))
            session.ledger.emit(ev.SpecChanged(task=task.id, spec=spec))
        elif scope in ("task", "batch") and task.grant not in (scope, "batch"):
            _set_grant(session, task, scope)
    return cmd.Decisions(decided=requests, problems=problems)


async def on_grant(session: Session, command: cmd.SetGrant) -> cmd.Outcome:
    task = session.ledger.find(command.task, destructive=command.grant is not None)
    if task.ended and command.grant != "batch":
        raise SandtowerError(f"{task.label} is {task.state}.")
    if command.grant:
        _require_grantable(task)
    return _set_grant(session, task, command.grant)


async def on_rule(session: Session, command: cmd.AddRule) -> None:
    _add_rule(session, command.rule)


async def on_preview(session: Session, command: cmd.PreviewRule) -> list[AuditEntry]:
    return await session.services.journal.read(_would_match, command.rule)


async def on_audit(session: Session, command: cmd.GetAudit) -> list[AuditEntry]:
    journal, task = session.services.journal, command.task
    if task is not None:
        try:
            task = session.ledger.find(task).id
        except UsageError:
            if (task := audit.find_task(journal.db, task)) is None:
                raise
    return await journal.read(audit.entries, task, command.since, command.until, command.limit)


def _check(session: Session, seen: cmd.Seen, command: cmd.Decide) -> Request:
    """The waiting request, if this decision may be made on it."""
    request = session.services.approvals.get(seen.id)
    if request is None:
        if fate := audit.fate(session.services.journal.db, seen.id):
            raise SandtowerError(f"Request {seen.id} was already {fate[0]} by {fate[1]}.")
        raise UsageError(f"No request {one_line(seen.id)!r}. `sandtower approvals` lists them.")
    if seen.sha256 is not None and seen.sha256.lower() != request.sha256:
        raise SandtowerError(
            f"The sha256 does not match the content of request {seen.id}, so nothing was decided."
        )
    task = session.ledger.task(request.task)
    if session.run_of(task) is None:
        raise SandtowerError(f"Request {seen.id} is being withdrawn, since its task is ending.")
    if command.approve:
        _check_approval(task, request, command)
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
        request = request.model_copy(update={"content": edited, "sha256": digest(edited)})
    if denial := forbidden(task, request):
        raise SandtowerError(f"Request {request.id} cannot be approved. {denial.reason}")


def _require_grantable(task: Task) -> None:
    if obstacle := grant_obstacle(task):
        raise SandtowerError(f"{task.label} is approved block by block, because {obstacle}.")


def _set_grant(session: Session, task: Task, grant: Grant | None) -> cmd.Outcome:
    covered: Sequence[Task] = [task]
    if (grant or task.grant) == "batch":
        batch = [other for other in session.ledger.live.values() if other.batch == task.batch]
        covered = [other for other in batch if grant or other.grant == "batch"]
    obstacles = {other.id: why for other in covered if grant and (why := grant_obstacle(other))}
    changed = [other for other in covered if other.id not in obstacles and other.grant != grant]
    action, text = ("grant", f"the rest of the {grant}") if grant else ("revoke", "")
    session.ledger.emit(
        *(session.did(other, action, text) for other in changed),
        *(ev.Granted(task=other.id, grant=grant, by=session.hello.by) for other in changed),
    )
    session.services.approvals.reconsider({other.id for other in changed})
    return cmd.Outcome(
        tasks=[session.ledger.task(other.id) for other in changed],
        warnings=[
            f"{o.label} is left out: {obstacles[o.id]}." for o in covered if o.id in obstacles
        ],
    )


def _add_rule(session: Session, rule: Rule) -> None:
    append_rule(session.services.home, rule)
    events: list[ev.Event] = []
    for task in session.ledger.live.values():
        old = task.spec.approval
        if rule in old.rules:
            continue
        approval = old.model_copy(update={"rules": (*old.rules, rule)})
        spec = task.spec.model_copy(update={"approval": approval})
        events.append(session.did(task, "rule", f'added "{rule.name}" ({rule.action})'))
        events.append(ev.SpecChanged(task=task.id, spec=spec))
    session.ledger.emit(*events)


def _would_match(db: sqlite3.Connection, rule: Rule) -> list[AuditEntry]:
    asked = [entry for entry in audit.entries(db, limit=_PREVIEWED) if entry.request]
    fields = {"task", "task_name", "kind", "content", "sha256", "at", "language"}
    return [
        entry
        for entry in reversed(asked)
        if rules.matches(rule, Request(id="", **entry.model_dump(include=fields)))
    ]
