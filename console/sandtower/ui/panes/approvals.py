"""The Approvals pane."""

from collections.abc import Awaitable, Callable
from functools import partialmethod

from sandtower.core.requests import Request
from sandtower.core.units import plural
from sandtower.ui.actions import SCOPES
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.line import Line, Span, fit, join, measure, tint
from sandtower.ui.draw.request_parts import Part, claims, rehearsal_heading, rule
from sandtower.ui.draw.review import DIFF, Review, summary
from sandtower.ui.draw.shares import Claim, share
from sandtower.ui.draw.viewport import Place, Viewport
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.decisions import approve, deny, edit
from sandtower.ui.flows.rehearsing import rehearse, show_context
from sandtower.ui.flows.rules import make_rule
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.pager import ScrollingPane

_ABOUT_A_REQUEST = {action.name for action in SCOPES["Approvals"]}
_MOST_LISTED = 5


class ApprovalsPane(ScrollingPane):
    """The queue, the selected request, and whether the keys that decide it are armed."""

    BINDINGS = bindings("Approvals", "Moving")

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self.queue = state.approvals
        self._listed = range(0)  # the indexes of the groups in view

    def body(self, width: int, height: int) -> list[Line]:
        self.queue.mark_shown(self.active)
        for guard in (self.queue.guard, self.queue.group_guard):
            if guard.wait:
                self.state.changed(guard.wait)
        review = self.queue.shown
        self.viewport = review.viewport if review else Viewport()
        if review is None and self.queue.selected:
            return self.notice(width, height, "Loading the request…")
        if review is None:
            new = self.keymap.hint("new_task", "starts a task")
            empty = self.notice(width, height, "Nothing waits.", new)
            return self.unavailable(width, height) or empty
        keys = self._keys(review.request, width) if self.active else []
        return [*self._request(review, width, max(height - len(keys), min(height, 2))), *keys]

    def lines_wanted(self, review: Review, width: int) -> int:
        """The height at which little of a request would be folded or out of view."""
        wanted = self._claims(review, width, self.app.size.height).values()
        return sum(min(claim.lines, round(4 * claim.weight)) for claim in wanted) + 4

    def border(self, width: int) -> Border:
        queue, border = self.queue, Border(self.heading("Approvals", "approvals"))
        if queue.shown is None:
            return border
        border.corner = [Span(f"{queue.index + 1} of {len(queue.groups)}", "dim")]
        border.extent = self.viewport.extent()
        if unread := queue.shown.unread:
            border.status = [Span(f"↓ {plural(unread, 'line')} unread", "warn")]
            if self.active:
                border.status += [Span("  "), *self.keymap.hint("read_on")]
        if self.screen.focused is self and not self.active:  # It is under a dialog.
            return border
        if not self.active:
            border.title = [*border.title[:-1], Span("Approvals", "warn bold")]
            review = self.keymap.hint("approvals", "to review", "warn")
            border.keys = [Span("press ", "dim"), *review]
        elif self.state.read_only:
            border.keys = [Span("read-only", "dim")]
        elif queue.guard.armed:
            border.keys = [Span("● armed", "warn bold")]
        else:
            border.keys = [Span("○ keys wait for quiet", "dim")]
        return border

    def clicked(self, y: int, double: bool) -> None:
        if 0 < y <= len(self._listed):
            self.queue.choose(self._listed[y - 1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action not in _ABOUT_A_REQUEST:
            return True
        if self.queue.shown is None:
            return False
        name = "edit" if action == "edit_outside" else action
        return action in ("read_on", "context") or name in self._labels(self.queue.shown.request)

    def action_down(self) -> None:
        self.queue.choose(self.queue.index + 1)

    def action_up(self) -> None:
        self.queue.choose(self.queue.index - 1)

    def _decide(self, flow: Callable[..., Awaitable[None]], **options: object) -> None:
        self.post_message(RunFlow(flow, **options))

    action_approve = partialmethod(_decide, approve)
    action_approve_group = partialmethod(_decide, approve, group=True)
    action_approve_task = partialmethod(_decide, approve, scope="task")
    action_approve_batch = partialmethod(_decide, approve, scope="batch")
    action_approve_always = partialmethod(_decide, approve, scope="always")
    action_deny = partialmethod(_decide, deny)
    action_deny_group = partialmethod(_decide, deny, group=True)
    action_edit = partialmethod(_decide, edit)
    action_edit_outside = partialmethod(_decide, edit, outside=True)
    action_read_on = ScrollingPane.action_page_down

    def action_make_rule(self) -> None:
        if self.queue.shown:
            self.post_message(RunFlow(make_rule, self.queue.shown.request))

    def action_rehearse(self) -> None:
        if self.queue.shown:
            self.post_message(RunFlow(rehearse, self.queue.shown.request))

    def action_context(self) -> None:
        if self.queue.shown:
            self.post_message(RunFlow(show_context, self.queue.shown.request))

    def action_show_diff(self) -> None:
        on_diff = self.viewport.top != Place() and self.viewport.shown[-1].section > DIFF
        self.viewport.go(Place() if on_diff else Place(DIFF, 1))

    def _claims(self, review: Review, width: int, height: int) -> dict[str, Claim]:
        """Where there is not a line for each, the first are served."""
        request = review.request
        rehearsed = bool(request.rehearsal) or request.id in self.queue.rehearsing
        return {
            "queue": Claim(min(len(self.queue.groups), _MOST_LISTED), 1.2),
            "code": Claim(review.wanted(width, height), 5 if rehearsed else 6),
            **claims(review.above, width),
            "heading": Claim(rehearsed, 1),
            **claims(review.below, width),
            "under the context": Claim(bool(review.above), 1),
            "under the queue": Claim(1, 1),
        }

    def _request(self, review: Review, width: int, height: int) -> list[Line]:
        """The queue, the context, the code and the rehearsal. Only the code scrolls."""
        room = share(height, self._claims(review, width, height))
        above, is_folded = _fitted(review.above, room, width)
        below, is_cut = _fitted(review.below, room, width)
        lines = self._list(review.request, width, room["queue"])
        lines += [rule(self._other_prompts(), [], width)] * room["under the queue"]
        lines += above
        lines += [rule([], self._unfold(is_folded), width)] * room["under the context"]
        below[:0] = [rule(self._heading(review), self._unfold(is_cut), width)] * room["heading"]
        if left := height - len(lines) - len(below):
            lines += review.view(width, left)
        lines += below
        return lines + [[]] * (height - len(lines))

    def _other_prompts(self) -> Line:
        members, prompts = self.queue.shown_group, self.queue.shown_prompts
        if prompts < 2:
            return []
        return [Span(f"▲ these {len(members)} tasks have {prompts} prompts; this is one", "warn")]

    def _unfold(self, is_folded: bool) -> Line:
        if not is_folded:
            return []
        hint = self.keymap.hint("context", "shows all") if self.active else []
        return join([[Span("⋯ folded", "accent")], hint])

    def _heading(self, review: Review) -> Line:
        rehearsal = review.request.rehearsal
        if rehearsal is None or review.request.id in self.queue.rehearsing:
            return [Span("Rehearsing in a copy…", "bold")]
        return rehearsal_heading(rehearsal)

    def _labels(self, request: Request) -> dict[str, str]:
        """The actions that apply to the shown request, with their labels."""
        if request.kind == "network":
            scopes = {"approve_task": "for this task", "approve_always": "always"}
            return {"approve": "once", **scopes, "deny": "deny", "make_rule": "rule"}
        labels = {"approve": "approve", "deny": "deny"}
        if request.kind == "code":
            labels |= {"edit": "edit", "rehearse": "rehearse"}
            if (count := len(self.queue.shown_group)) > 1:
                labels |= {"approve_group": f"same code in {count} tasks", "deny_group": "deny all"}
            if (task := self.link.tasks.get(request.task)) and task.spec.sealed:
                labels |= {"approve_task": "rest of task", "approve_batch": "rest of batch"}
            if request.previous is not None:
                labels["show_diff"] = "diff"
        return {**labels, "make_rule": "rule"}

    def _list(self, shown: Request, width: int, most: int) -> list[Line]:
        queue = self.queue
        first = max(min(queue.index - most // 2, len(queue.groups) - most), 0)
        self._listed = range(first, min(first + most, len(queue.groups)))
        lines = []
        for index in self._listed:
            members, selected = queue.groups[index], index == queue.index
            request = shown if selected else members[0]
            row = summary(request, len(members), queue.prompts[index], width - 1)
            line = fit([Span("▌" if selected else " ", "warn"), *row], width)
            lines.append(tint(line, "selected" if self.active else "chosen") if selected else line)
        return lines

    def _keys(self, request: Request, width: int) -> list[Line]:
        lines: list[Line] = [[]]
        for name, label in self._labels(request).items():
            guard = self.queue.group_guard if name.endswith("_group") else self.queue.guard
            hint = self.keymap.hint(name, label, "warn")
            hint = hint if guard.armed else tint(hint, "faint")
            if measure(lines[-1]) + measure(hint) + 2 > width:
                lines.append([])
            lines[-1] = join([lines[-1], hint])
        return [line for line in lines if line]


def _fitted(parts: dict[str, Part], room: dict[str, int], width: int) -> tuple[list[Line], bool]:
    """Their lines, and whether anything of them is left out."""
    found = [part.lines(width, room[name]) for name, part in parts.items()]
    return [line for lines, _ in found for line in lines], any(is_cut for _, is_cut in found)
