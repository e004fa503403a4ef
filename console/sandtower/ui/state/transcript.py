"""One task's transcript: a page of its latest events, more on request, and its live text."""

import contextlib

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText, Push
from sandtower.ui.draw.rows import Fold, Section
from sandtower.ui.draw.transcript import TranscriptLayout, output, reply_parts, side_text, speaker
from sandtower.ui.draw.viewport import Viewport
from sandtower.ui.state.link import SupervisorLink
from sandtower.ui.state.loader import Loader
from sandtower.ui.state.pictures import PictureLoader

_FIRST_PAGE = 80
_PAGE = 400
_NEAR_THE_TOP = 10  # sections
# Characters of live text. A reply is coloured anew as it grows, so less of it is kept.
_REPLY_KEPT, _OUTPUT_KEPT = 6000, 64_000


class LoadedTranscript:
    """The loaded part of a task's transcript, and the viewport on it."""

    def __init__(self, link: SupervisorLink, task: str) -> None:
        self.task = task
        self.complete = False  # the first event is loaded
        self.layout = TranscriptLayout()
        self.viewport = Viewport(follow=True)
        self._link = link
        self._first = self._last = 0
        self._early: list[ev.Event] | None = []  # pushed while the first page was on its way
        self._agent: str | None = None
        self._reasoning = False
        self._live = ""
        self._output: Fold | None = None
        self._live_sections: list[Section] | None = None

    async def open(self, watcher: object) -> None:
        # Only a watched task's events are pushed whole. The page holds all that came before.
        await self._link.watch(watcher, self.task)
        events = await self._link.call(cmd.GetEvents(task=self.task, limit=_FIRST_PAGE))
        self._note_page(events, _FIRST_PAGE)
        early, self._early = self._early or [], None
        for event in events + early:
            self._add(event)
        for text in await self._link.watch(watcher, self.task):
            self._extend(text.model_copy(update={"fresh": True}))

    async def page_back(self) -> None:
        """Load earlier events, and put them in front."""
        first = self._first
        events = await self._link.call(cmd.GetEvents(task=self.task, before=first, limit=_PAGE))
        if first != self._first:
            return
        self._note_page(events, _PAGE)
        earlier = TranscriptLayout()
        for event in events:
            earlier.add(self._link.with_keys(event))
        self.layout.sections[:0] = earlier.sections
        self.layout.pictures[:0] = earlier.pictures
        self.viewport.prepend(earlier.sections)

    async def toggle(self, fold: Fold) -> None:
        """Open or close a fold. If it holds only a part of a log, the whole is fetched first."""
        if fold.log:
            text = await self._link.call(cmd.GetLog(log=fold.log))
            fold.listing, fold.log = output(text), None
        fold.open = not fold.open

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
            else:
                thoughts = side_text("reasoning", self._live, 0, 4)
                said = thoughts if self._reasoning else reply_parts(self._live)
                self._live_sections = [speaker(self._agent, "accent", []), *said]
        return self._live_sections

    def _note_page(self, events: list[ev.Event], limit: int) -> None:
        self.complete = len(events) < limit
        self._first = events[0].seq if events else self._first

    def _add(self, event: ev.Event) -> None:
        if event.seq <= self._last:
            return
        self._last = event.seq
        added = self.layout.add(self._link.with_keys(event))
        if added and added.stop < len(self.layout.sections):
            self.viewport.make_way(added.start, len(added))
        if isinstance(event, ev.Billed | ev.BlockFinished | ev.Checked | ev.Retrying | ev.Ended):
            self._live, self._live_sections, self._output = "", None, None

    def _extend(self, text: LiveText) -> None:
        goes_on = not text.fresh and (text.agent, text.reasoning) == (self._agent, self._reasoning)
        before = self._live if goes_on else ""
        self._agent, self._reasoning, self._live_sections = text.agent, text.reasoning, None
        self._live = (before + text.text)[-(_REPLY_KEPT if text.agent else _OUTPUT_KEPT) :]


class TranscriptLoader(Loader[str, LoadedTranscript]):
    """Keeps a task's transcript live, and pages back when its viewport comes near the top."""

    def __init__(self, link: SupervisorLink) -> None:
        super().__init__(link)
        self._newest: LoadedTranscript | None = None  # takes pushes while it is being opened
        self._paging = False
        self.pictures = PictureLoader(link)
        link.listeners.append(self._take)

    async def fetch(self, subject: str) -> LoadedTranscript:
        transcript = self._newest = LoadedTranscript(self.link, subject)
        await transcript.open(self)
        return transcript

    def select(self, subject: str | None) -> None:
        super().select(subject)
        transcript = self.value
        if transcript is None or transcript.complete or self._paging or not self.link.connected:
            return
        if transcript.viewport.shown and transcript.viewport.top.section < _NEAR_THE_TOP:
            self._paging = True
            self.link.spawn(self._page_back)

    async def load_earlier(self) -> bool:
        """Put one more page in front. False if there is none, or another task is selected."""
        transcript = self.value
        if transcript is None or transcript.complete:
            return False
        await transcript.page_back()
        return transcript is self.value

    async def close(self) -> None:
        self.stop()
        self.link.listeners.remove(self._take)
        with contextlib.suppress(SandtowerError):
            await self.link.watch(self, None)

    async def _page_back(self) -> None:
        try:
            await self.load_earlier()
        finally:
            self._paging = False

    def _take(self, push: Push) -> None:
        if self._newest:
            self._newest.take(push)
