"""The fleet's waiting requests: their groups, the selected one, and what has been drawn of it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from sandtower.client.connection import Disconnected
from sandtower.client.whole import whole_request
from sandtower.core.events import Decided
from sandtower.core.hints import hints_of
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.protocol.pushes import Push
from sandtower.protocol.summaries import may_be_cut
from sandtower.ui.draw.review import Review, count_prompts
from sandtower.ui.state.guard import Keyboard, KeyGuard
from sandtower.ui.state.link import SupervisorLink

Group = list[Request]


def reach(task: Task) -> object:
    """A value that is equal for two tasks only if their code can reach the same things."""
    spec = task.spec
    # Every setting of the sandbox counts, also one that is added later, except its sizes.
    sandbox = spec.sandbox.model_dump_json(exclude={"memory", "cpus", "pids", "workspace"})
    # The values of variables are hidden from the console, and may differ between batches.
    values = task.batch if spec.sandbox.env else None
    image = task.receipt.digest if task.receipt else None
    tools = spec.tools, tuple(server.model_dump_json() for server in spec.mcp)
    return sandbox, values, image, spec.network, spec.setup, spec.team, tools


def group(requests: Iterable[Request], tasks: Mapping[str, Task]) -> list[Group]:
    """Oldest first. The same code is one group only where it can reach the same things."""
    groups: dict[object, Group] = {}
    for request in requests:
        task = tasks.get(request.task)
        key: object = request.id
        if request.kind == "code" and task:
            key = request.sha256, request.language, request.usage, reach(task)
        groups.setdefault(key, []).append(request)
    return list(groups.values())


class ReviewQueue:
    """The selection stays on its request until that is decided, whatever arrives.

    A decision is about `shown` and `shown_group`, which are what was last drawn, and never about
    what has been selected or has arrived since. A summary is never drawn for a decision.
    """

    def __init__(
        self, link: SupervisorLink, keyboard: Keyboard, tell: Callable[[str, str], None]
    ) -> None:
        self.groups: list[Group] = []
        self.prompts: list[int] = []  # how many each group has
        self.focused = False  # whether its pane has the focus
        self.index = 0  # of the selected request's group
        self.selected: Review | None = None
        self.loading = False  # whether `selected` is a summary, whose whole is being fetched
        self.shown: Review | None = None
        self.shown_group: Group = []
        self.shown_prompts = 0
        self.guard, self.group_guard = KeyGuard(keyboard), KeyGuard(keyboard)
        self.sent: set[str] = set()  # decided here, and not yet gone from the fleet
        self.rehearsing: set[str] = set()  # the requests whose rehearsal this console awaits
        self.deciding: str | None = None  # the request that a dialog was last opened for
        self.drafts: dict[str, str] = {}  # the last edit, in case a rule refuses it
        self._link, self._tell = link, tell
        self._version: object = None
        self._first_of_task: dict[str, tuple[int, Request]] = {}  # with its group's index
        self._listed: Request | None = None  # the selected request as the fleet has it
        link.listeners.append(self._hear)

    def refresh(self) -> None:
        """Take in the requests that have come and gone."""
        version = self._link.revision, len(self.sent)
        if version == self._version:
            return
        self._version = version
        fellows = self.groups[self.index] if self.groups else []
        waiting = (r for r in self._link.requests.values() if r.id not in self.sent)
        self.groups = group(waiting, self._link.tasks)
        places = {r.id: (index, r) for index, members in enumerate(self.groups) for r in members}
        self.prompts = [count_prompts(members) for members in self.groups]
        self._first_of_task = {place[1].task: place for place in reversed(places.values())}
        # If the selected request has gone, another of its group takes its place.
        for request in [self.selected.request, *fellows] if self.selected else []:
            if request.id in places:
                self._select(*places[request.id])
                return
        self.choose(self.index if self.index < len(self.groups) else 0)

    def choose(self, index: int) -> None:
        index = max(min(index, len(self.groups) - 1), 0)
        self._select(index, self.groups[index][0] if self.groups else None)

    def choose_task(self, task: str) -> None:
        self.refresh()
        if place := self._first_of_task.get(task):
            self._select(*place)

    def mark_shown(self, focused: bool) -> None:
        """The selected request is being drawn. Its keys arm only while the pane has the focus."""
        self.shown = None if self.loading else self.selected
        self.shown_group = self.groups[self.index] if self.groups else []
        self.shown_prompts = self.prompts[self.index] if self.groups else 0
        if self.shown and focused:
            # A rehearsal or a message that arrives is something new to read.
            self.guard.show(self.shown.request)
            self.group_guard.show([self.shown.request, *self.shown_group])
        else:
            self.disarm()

    def disarm(self) -> None:
        """The keys decide nothing until a request has been drawn and they have armed anew."""
        self.guard.show(None)
        self.group_guard.show(None)

    def _select(self, index: int, request: Request | None) -> None:
        self.index = index
        listed, self._listed = self._listed, request
        if request is None:
            self.selected = None
        elif self.selected and self.selected.request.id == request.id:
            if request != listed:
                self._amend(self.selected, request)
        else:
            self.selected = Review(request, self._link.tasks.get(request.task))
            self.loading = may_be_cut(request)
            if self.loading:
                self._link.spawn(partial(self._load, self.selected))
            else:
                self.selected.annotate(hints_of(request))

    def _amend(self, review: Review, request: Request) -> None:
        """The review keeps the whole texts that it has fetched, unless a message must be too."""
        whole, context = review.request, request.context
        if self.loading or (context and may_be_cut(context) and _said(request) != _said(whole)):
            self.selected = None
            self._select(self.index, request)
        else:
            kept = whole.context if context and may_be_cut(context) else context
            review.amend(whole.model_copy(update={"context": kept, "rehearsal": request.rehearsal}))

    async def _load(self, summary: Review) -> None:
        """The hints of so long a request are found in a thread."""
        try:
            request = await whole_request(self._link.connection, summary.request)
        except Disconnected:
            self.selected = None  # The next connection selects anew.
            return
        if request and self.selected is summary:
            self.selected = review = Review(request, self._link.tasks.get(request.task))
            self.loading = False
            self._link.changed(0)
            review.annotate(await asyncio.to_thread(hints_of, request))

    def _hear(self, push: Push) -> None:
        """Tell the operator when the request in front of them is decided elsewhere."""
        if not isinstance(push, Decided):
            return
        in_view = push.request in (self.deciding, self.shown and self.shown.request.id)
        if in_view and push.request not in self.sent:
            self._tell(f"Request {push.request} was {push.decision} by {push.by}.", "bold")
        self.sent.discard(push.request)


def _said(request: Request) -> str | None:
    return request.context.message if request.context else None
