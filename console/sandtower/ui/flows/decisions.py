"""Deciding requests. Each flow acts on what is drawn, and only once its guard is armed."""

from sandtower.core.requests import Request, Scope
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.editing import edit_code


async def approve(ui: FlowContext, scope: Scope = "once", group: bool = False) -> None:
    unread = _unread(ui)
    if not (requests := await _admitted(ui, group)):
        return
    doubts = []
    if extent := _extent(ui, requests[0], scope):
        doubts.append(extent)
    if unread:
        doubts.append(f"You have not seen {plural(unread, 'line')} below the fold.")
    if not doubts or await ui.confirm(f"Approve request {requests[0].id}?", doubts, "approve"):
        await _send(ui, requests, cmd.Decide(requests=[], approve=True, scope=scope))


async def deny(ui: FlowContext, group: bool = False) -> None:
    if not (requests := await _admitted(ui, group)):
        return
    what = plural(len(requests), "request") if group else requests[0].id
    reason = await ui.prompt(f"deny {what}", "a reason for the team, if any")
    if reason is not None:
        await _send(ui, requests, cmd.Decide(requests=[], approve=False, reason=reason))


async def edit(ui: FlowContext, outside: bool = False) -> None:
    queue, unread = ui.state.approvals, _unread(ui)
    if not (requests := await _admitted(ui, group=False)):
        return
    request = requests[0]
    draft = queue.drafts.get(request.id, request.content)
    if (code := await edit_code(ui, request, draft, outside, unread)) is not None:
        queue.drafts = {request.id: code}
        edited = None if code == request.content else code
        await _send(ui, requests, cmd.Decide(requests=[], approve=True, edited=edited))


def _unread(ui: FlowContext) -> int:
    shown = ui.state.approvals.shown
    return shown.unread if shown else 0


async def _admitted(ui: FlowContext, group: bool) -> list[Request]:
    """The requests that the latest key may decide, which are none unless the guard admits it."""
    queue = ui.state.approvals
    if queue.shown is None:
        return []
    requests = list(queue.shown_group) if group else [queue.shown.request]
    guard = queue.group_guard if group else queue.guard
    if not await guard.admits():
        return []
    queue.deciding = requests[0].id
    return requests


def _extent(ui: FlowContext, request: Request, scope: Scope) -> str:
    """What an approval covers beyond the request, where its key does not say it all."""
    if scope == "always":
        return f"Every task that asks may reach {request.content}, by a rule in config.toml."
    if scope == "once" or request.kind != "code":
        return ""
    whose = request.task_name + ("" if scope == "task" else " and the rest of its batch")
    return (
        f"All later code of {whose} will run unasked, while there is no network and no "
        f"writable mount. {ui.state.keymap.key('revoke')} on the task revokes it."
    )


def _rehearsed_since(ui: FlowContext, requests: list[Request]) -> Request | None:
    """One whose rehearsal has arrived since it was drawn, as it can under a dialog."""
    for request in requests:
        if ui.link.requests.get(request.id, request).rehearsal != request.rehearsal:
            return request
    return None


async def _send(ui: FlowContext, requests: list[Request], decision: cmd.Decide) -> None:
    queue = ui.state.approvals
    if decision.approve and (news := _rehearsed_since(ui, requests)):
        ui.tell(
            f"Nothing was decided: the rehearsal of request {news.id} has just come in.", "bold"
        )
        return
    seen = [cmd.Seen(id=request.id, sha256=request.sha256) for request in requests]
    ids = {request.id for request in requests}
    queue.sent |= ids
    queue.disarm()
    queue.refresh()
    ui.state.changed(0)
    decided: set[str] = set()
    try:
        result = await ui.link.call(decision.model_copy(update={"requests": seen}))
        decided = {request.id for request in result.decided}
    finally:
        queue.sent -= ids - decided
    if result.problems:
        ui.tell(" ".join(result.problems[:3]), "bold")
    else:
        what = f"request {requests[0].id}" if len(ids) == 1 else plural(len(ids), "request")
        ui.tell(f"{'Approved' if decision.approve else 'Denied'} {what}.")
