"""The Approvals pane: the queue, the selected request, and whether the keys are armed."""

import asyncio
from typing import ClassVar

from sandtower.core.hints import Hint, find_hints
from sandtower.core.requests import Request
from sandtower.core.units import plural
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, fit, join, measure, tint
from sandtower.ui.draw.review import DIFF, Review, summary
from sandtower.ui.draw.scroll import Place, Scroll
from sandtower.ui.flows.decisions import Decisions
from sandtower.ui.state.guard import Guard
from sandtower.ui.state.queue import Group, Queue
from sandtower.ui.widgets.pager import Scroller

_HINTS_AT_ONCE = 20_000  # characters; longer code is read in a thread


class Approvals(Scroller):
    SCOPES: ClassVar[tuple[str, ...]] = ("Moving",)

    def __init__(self) -> None:
        super().__init__()
        self.queue = Queue()
        # A decision is about what was last drawn, never about what has arrived since.
        self.review: Review | None = None
        self.members: Group = []
        self.guard = Guard(self.ui.keyboard)
        self.group_guard = Guard(self.ui.keyboard)
        self.decisions = Decisions(self)
        self._built: object = None
        self._listed = range(0)

    def sync(self) -> None:
        session, sent = self.session, self.decisions.sent
        if (version := (session.revision, len(sent))) != self._built:
            self._built = version
            waiting = (request for request in session.requests.values() if request.id not in sent)
            self.queue.update(waiting, session.tasks)

    def stand_down(self) -> None:
        """The pane is going out of sight, so it must arm anew when it is back."""
        self.guard.show(None)
        self.group_guard.show(None)

    def show_task(self, task: str) -> None:
        self.sync()
        self.queue.choose_task(task)

    def point_at_task(self) -> None:
        """Put the request's task in the other panes."""
        self.sync()
        if self.queue.selected:
            self.ui.desk.main.tasks.select(self.queue.selected.task)

    def body(self, width: int, height: int) -> list[Line]:
        self.sync()
        self._take_up(self.queue.selected)
        if self.review is None:
            new = self.ui.keymap.hint("new_task", "starts a task")
            return self.absent(width, height) or self.notice(width, height, "Nothing waits.", new)
        lines = self._list(width, max(min(height // 4, 5), 1))
        keys = self._keys(self.review, width) if self.active else []
        if height > 6:
            lines.append([Span("─" * width, "faint")])
        room = max(height - len(lines) - len(keys), 1)
        shown = self.review.view(width, room)
        return [*lines, *shown, *[[]] * (room - len(shown)), *keys]

    def frame(self, width: int) -> Frame:
        frame = Frame(self.heading("Approvals", "approvals"))
        if self.review is None:
            return frame
        keymap, count = self.ui.keymap, len(self.queue.groups)
        frame.corner = [Span(f"{self.queue.index + 1} of {count}", "dim")]
        frame.extent, frame.ink = self.scroll.extent(), "faint"
        if unread := self.review.unread:
            frame.status = [Span(f"↓ {plural(unread, 'line')} unread", "warn")]
            frame.status += [Span("  "), *keymap.hint("read_on")] if self.active else []
        if self.screen.focused is self and not self.active:  # under a dialog
            return frame
        if not self.active:
            frame.title = [*frame.title[:-1], Span("Approvals", "warn bold")]
            frame.keys = [Span("press ", "dim"), *keymap.hint("approvals", "to review", "warn")]
        elif self.session.read_only:
            frame.keys = [Span("read-only", "dim")]
        elif self.guard.armed:
            frame.keys = [Span("● armed", "warn bold")]
        else:
            frame.keys = [Span("○ keys wait for quiet", "dim")]
        return frame

    def do_down(self) -> None:
        self._choose(self.queue.index + 1)

    def do_up(self) -> None:
        self._choose(self.queue.index - 1)

    def clicked(self, y: int, double: bool) -> None:
        if 0 < y <= len(self._listed):
            self._choose(self._listed[y - 1])

    def toggle_diff(self) -> None:
        on_diff = self.scroll.top != Place() and self.scroll.shown[-1].section > DIFF
        self.scroll.go(Place() if on_diff else Place(DIFF, 1))

    def _choose(self, index: int) -> None:
        self.queue.choose(index)
        self.point_at_task()

    def _take_up(self, request: Request | None) -> None:
        if request is None:
            self.review, self.scroll = None, Scroll()
        elif self.review is None or self.review.request.id != request.id:
            self.review = Review(request, self.session.tasks.get(request.task))
            self.scroll = self.review.scroll
            if len(request.content) > _HINTS_AT_ONCE:
                self.ui.spawn(_annotate_later(self.review))
            else:
                self.review.annotate(_hints(request))
        self.members = self.queue.members
        shown = request.id if request and self.active else None
        self.guard.show(shown)
        self.group_guard.show(shown and (shown, *(member.id for member in self.members)))
        for guard in (self.guard, self.group_guard):
            if guard.wait:
                self.ui.repaint(guard.wait)

    def _list(self, width: int, most: int) -> list[Line]:
        queue = self.queue
        first = max(min(queue.index - most // 2, len(queue.groups) - most), 0)
        self._listed = range(first, min(first + most, len(queue.groups)))
        lines = []
        for n in self._listed:
            members, selected = queue.groups[n], n == queue.index
            request = queue.selected if selected and queue.selected else members[0]
            edge = Span("▌" if selected else " ", "warn")
            line = fit([edge, *summary(request, len(members), width - 1)], width)
            lines.append(tint(line, "selected" if self.active else "chosen") if selected else line)
        return lines

    def _keys(self, review: Review, width: int) -> list[Line]:
        lines: list[Line] = [[]]
        for name, label in self.decisions.labels(review.request).items():
            guard = self.group_guard if name.endswith("_group") else self.guard
            hint = self.ui.keymap.hint(name, label, "warn")
            hint = hint if guard.armed else tint(hint, "faint")
            if measure(lines[-1]) + measure(hint) + 2 > width:
                lines.append([])
            lines[-1] = join([lines[-1], hint])
        return [line for line in lines if line]


def _hints(request: Request) -> list[Hint]:
    return find_hints(request.language, request.content) if request.language else []


async def _annotate_later(review: Review) -> None:
    review.annotate(await asyncio.to_thread(_hints, review.request))
