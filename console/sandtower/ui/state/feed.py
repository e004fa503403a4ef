"""One task's transcript: a page of its latest events, more on request, and its live text."""

from sandtower.core import events as ev
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText, Push
from sandtower.ui.draw.rows import Fold, Section
from sandtower.ui.draw.story import Story, output, reply_parts, side_text, speaker
from sandtower.ui.state.session import Session

_FIRST_PAGE = 80
_PAGE = 400
# Characters of live text. A reply is coloured anew as it grows, so less of it is kept.
_REPLY_KEPT, _OUTPUT_KEPT = 6000, 64_000


class Feed:
    def __init__(self, session: Session, task: str) -> None:
        self.task = task
        self.complete = False  # the first event is loaded
        self.story = Story()
        self._session = session
        self._first = self._last = 0
        self._early: list[ev.Event] | None = []  # pushed while the first page was on its way
        self._agent: str | None = None
        self._reasoning = False
        self._live = ""
        self._output: Fold | None = None
        self._live_sections: list[Section] | None = None

    async def open(self, watcher: object) -> None:
        events = await self._session.call(cmd.GetEvents(task=self.task, limit=_FIRST_PAGE))
        self._note_page(events, _FIRST_PAGE)
        early, self._early = self._early or [], None
        for event in events + early:
            self._add(event)
        for text in await self._session.watch(watcher, self.task):
            self._extend(text.model_copy(update={"fresh": True}))

    async def page_back(self) -> int:
        """Load earlier events. Returns how many sections were put in front."""
        first = self._first
        events = await self._session.call(cmd.GetEvents(task=self.task, before=first, limit=_PAGE))
        if first != self._first:
            return 0
        self._note_page(events, _PAGE)
        earlier = Story()
        for event in events:
            earlier.add(event)
        self.story.sections[:0] = earlier.sections
        return len(earlier.sections)

    def take(self, push: Push) -> None:
        if isinstance(push, LiveText) and push.task == self.task:
            self._extend(push)
        elif isinstance(push, ev.BaseEvent) and push.task == self.task:
            if self._early is None:
                self._add(push)
            else:
                self._early.append(push)

    @property
    def live(self) -> list[Section]:
        if self._live_sections is None:
            if not self._live:
                self._live_sections = []
            elif self._agent is None:
                opened = self._output is not None and self._output.open
                self._output = Fold(output(self._live), 0, 10)
                self._output.open = opened
                self._live_sections = [self._output]
            elif self._reasoning:
                thoughts = side_text("reasoning", self._live, 0, 4)
                self._live_sections = [speaker(self._agent, "accent", []), *thoughts]
            else:
                self._live_sections = [speaker(self._agent, "accent", []), *reply_parts(self._live)]
        return self._live_sections

    def _note_page(self, events: list[ev.Event], limit: int) -> None:
        self.complete = len(events) < limit
        self._first = events[0].seq if events else self._first

    def _add(self, event: ev.Event) -> None:
        if event.seq <= self._last:
            return
        self._last = event.seq
        self.story.add(event)
        if isinstance(event, ev.Billed | ev.BlockFinished | ev.Retrying | ev.Ended):
            self._live, self._live_sections, self._output = "", None, None

    def _extend(self, text: LiveText) -> None:
        goes_on = not text.fresh and (text.agent, text.reasoning) == (self._agent, self._reasoning)
        before = self._live if goes_on else ""
        self._agent, self._reasoning, self._live_sections = text.agent, text.reasoning, None
        self._live = (before + text.text)[-(_REPLY_KEPT if text.agent else _OUTPUT_KEPT) :]
