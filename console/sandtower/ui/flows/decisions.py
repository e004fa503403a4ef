"""The decision keys. Each acts on the request that is drawn, and only once its guard is armed."""

from typing import TYPE_CHECKING, ClassVar

from sandtower.core.events import Decided
from sandtower.core.requests import Request, Scope
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Push
from sandtower.ui.actions import Actor

if TYPE_CHECKING:
    from sandtower.ui.widgets.approvals import Approvals


class Decisions(Actor):
    SCOPES: ClassVar[tuple[str, ...]] = ("Approvals",)

    def __init__(self, pane: "Approvals") -> None:
        self.sent: set[str] = set()  # decided here, and not yet gone from the queue
        self._pane = pane
        self._ui = pane.ui
        self._drafts: dict[str, str] = {}  # the last edit, in case a rule refuses it
        self._dealing: set[str] = set()  # the subject of an open dialog

    def labels(self, request: Request) -> dict[str, str]:
        """The keys that apply to a request."""
        if request.kind == "network":
            scopes = {"approve_task": "for this task", "approve_always": "always"}
            return {"approve": "once", **scopes, "deny": "deny", "make_rule": "rule"}
        labels = {"approve": "approve", "deny": "deny"}
        if request.kind == "code":
            labels["edit"] = "edit"
            if (count := len(self._pane.members)) > 1:
                labels |= {"approve_group": f"same code in {count} tasks", "deny_group": "deny all"}
            if (task := self._ui.session.tasks.get(request.task)) and task.spec.sealed:
                labels |= {"approve_task": "rest of task", "approve_batch": "rest of batch"}
            if request.previous is not None:
                labels["show_diff"] = "diff"
        return {**labels, "make_rule": "rule"}

    def offers(self, action: str) -> bool:
        if (review := self._pane.review) is None:
            return False
        name = "edit" if action == "edit_outside" else action
        return action == "read_on" or name in self.labels(review.request)

    def hear(self, push: Push) -> None:
        """Tell the operator when the request in front of them is decided elsewhere."""
        if not isinstance(push, Decided):
            return
        review = self._pane.review
        in_view = push.request in self._dealing or (review and review.request.id == push.request)
        if in_view and push.request not in self.sent:
            self._ui.tell(f"Request {push.request} was {push.decision} by {push.by}.", "bold")
        self.sent.discard(push.request)

    async def do_approve(self) -> None:
        await self._approve()

    async def do_approve_group(self) -> None:
        await self._approve(group=True)

    async def do_approve_task(self) -> None:
        await self._approve("task")

    async def do_approve_batch(self) -> None:
        await self._approve("batch")

    async def do_approve_always(self) -> None:
        await self._approve("always")

    async def do_deny(self) -> None:
        await self._deny()

    async def do_deny_group(self) -> None:
        await self._deny(group=True)

    async def do_edit(self) -> None:
        await self._edit(outside=False)

    async def do_edit_outside(self) -> None:
        await self._edit(outside=True)

    async def do_make_rule(self) -> None:
        from sandtower.ui.flows.rules import make_rule

        if review := self._pane.review:
            await make_rule(self._ui, review.request)

    def do_read_on(self) -> None:
        self._pane.do_page_down()

    def do_show_diff(self) -> None:
        self._pane.toggle_diff()

    async def _admitted(self, group: bool = False) -> list[Request]:
        pane = self._pane
        if pane.review is None or not pane.active:
            return []
        requests = list(pane.members) if group else [pane.review.request]
        if not await (pane.group_guard if group else pane.guard).admits():
            return []
        self._dealing = {requests[0].id}
        return requests

    async def _approve(self, scope: Scope = "once", group: bool = False) -> None:
        from sandtower.ui.dialogs.confirm import Confirm

        unread = self._pane.review.unread if self._pane.review else 0
        if not (requests := await self._admitted(group)):
            return
        doubts = [self._reach(requests[0], scope)]
        if unread:
            doubts.append(f"You have not seen {plural(unread, 'line')} below the fold.")
        question = Confirm(f"Approve request {requests[0].id}?", [*filter(None, doubts)], "approve")
        if not any(doubts) or await self._ui.ask(question):
            await self._send(requests, cmd.Decide(requests=[], approve=True, scope=scope))

    def _reach(self, request: Request, scope: Scope) -> str:
        """What an approval covers beyond the request, where its key does not say it all."""
        if scope == "always":
            return f"Every task that asks may reach {request.content}, by a rule in config.toml."
        if scope == "once" or request.kind != "code":
            return ""
        whose = request.task_name + ("" if scope == "task" else " and the rest of its batch")
        return (
            f"All later code of {whose} will run unasked, while there is no network and no "
            f"writable mount. {self._ui.keymap.key('revoke')} on the task revokes it."
        )

    async def _deny(self, group: bool = False) -> None:
        from sandtower.ui.dialogs.prompt import Prompt

        if requests := await self._admitted(group):
            what = plural(len(requests), "request") if group else requests[0].id
            reason = await self._ui.ask(
                Prompt(f"deny {what}", hint="a reason for the team, if any")
            )
            if reason is not None:
                await self._send(requests, cmd.Decide(requests=[], approve=False, reason=reason))

    async def _edit(self, outside: bool) -> None:
        from sandtower.ui.flows.editing import edit_code

        unread = self._pane.review.unread if self._pane.review else 0
        if requests := await self._admitted():
            request = requests[0]
            draft = self._drafts.get(request.id, request.content)
            if (code := await edit_code(self._ui, request, draft, outside, unread)) is not None:
                self._drafts = {request.id: code}
                edited = None if code == request.content else code
                await self._send(requests, cmd.Decide(requests=[], approve=True, edited=edited))

    async def _send(self, requests: list[Request], decision: cmd.Decide) -> None:
        seen = [cmd.Seen(id=request.id, sha256=request.sha256) for request in requests]
        ids = {request.id for request in requests}
        self.sent |= ids
        self._pane.point_at_task()
        self._ui.paint()
        decided: set[str] = set()
        try:
            result = await self._ui.session.call(decision.model_copy(update={"requests": seen}))
            decided = {request.id for request in result.decided}
        finally:
            self.sent -= ids - decided
        if result.problems:
            self._ui.tell(" ".join(result.problems[:3]), "bold")
        else:
            what = f"request {requests[0].id}" if len(ids) == 1 else plural(len(ids), "request")
            self._ui.tell(f"{'Approved' if decision.approve else 'Denied'} {what}.")
