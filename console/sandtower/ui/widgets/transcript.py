"""A task's conversation, live."""

import contextlib
from typing import ClassVar

from sandtower.core.errors import SandtowerError
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Push
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, join, plain
from sandtower.ui.draw.rows import Fold, Row, Section
from sandtower.ui.draw.scroll import Place, Scroll
from sandtower.ui.draw.story import CODE, OUTPUT, output
from sandtower.ui.state.feed import Feed
from sandtower.ui.widgets.pager import Pager, text_of

_NEAR_THE_TOP = 10  # sections


class Transcript(Pager):
    SCOPES: ClassVar[tuple[str, ...]] = ("Transcript", "Text", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("fold", *Pager.HINTS)
    DIRECTION = -1

    def __init__(self) -> None:
        super().__init__()
        self._feed: Feed | None = None
        self._paging = False

    @property
    def subject(self) -> Task | None:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.session.listeners.append(self._take)

    async def on_unmount(self) -> None:
        self.session.listeners.remove(self._take)
        if self.ui.is_running:
            self.ui.spawn(self._unwatch())

    def body(self, width: int, height: int) -> list[Line]:
        if (task := self.subject) is None:
            self._feed, self.scroll = None, Scroll()
            new = self.ui.keymap.hint("new_task", "starts a task")
            text = "A task's transcript shows here."
            return self.absent(width, height) or self.notice(width, height, text, new)
        if self.source.want(task.id, self._open):
            self._feed = Feed(self.session, task.id)
            self.scroll, self.needle, self.found = Scroll(follow=True), "", None
        feed = self._feed
        if feed is None or feed.task != task.id or not feed.story.sections:
            return self.absent(width, height) or []
        self.scroll.sections = [*feed.story.sections, *feed.live, *self._present(task)]
        lines = super().body(width, height)
        if self.scroll.top.section < _NEAR_THE_TOP and not (feed.complete or self._paging):
            self._paging = self.session.connected
            if self._paging:
                self.ui.spawn(self._page_back())
        return lines

    def frame(self, width: int) -> Frame:
        frame = super().frame(width)
        if (task := self.subject) and self._feed:
            follow = self.ui.keymap.hint("bottom", "follow")
            if self.scroll.following:
                follow = [] if task.ended else [Span("following", "dim")]
            frame.status = join([frame.status, follow])
        return frame

    def offers(self, action: str) -> bool:
        return self._fold_on_screen() is not None if action == "fold" else super().offers(action)

    async def reach_further(self, step: int) -> bool:
        feed = self._feed
        if step > 0 or feed is None or feed.complete:
            return False
        added = await feed.page_back()
        if feed is self._feed:
            self.scroll.sections[:0] = feed.story.sections[:added]
            self.scroll.shift(added)
            self.scroll.shown = []
            self.found = self.found and self.found._replace(section=self.found.section + added)
        return feed is self._feed

    async def do_top(self) -> None:  # type: ignore[override]
        while await self.reach_further(-1):
            pass
        self.scroll.go(Place())

    async def do_fold(self) -> None:
        if (index := self._fold_on_screen()) is not None:
            await self._toggle(index)

    def clicked(self, y: int, double: bool) -> None:
        if 0 < y <= len(self.scroll.shown):
            index = self.scroll.shown[y - 1].section
            fold = self.scroll.sections[index]
            if isinstance(fold, Fold) and fold.foldable and (fold.closed or double):
                self.ui.spawn(self._toggle(index))

    async def do_copy(self) -> None:
        from sandtower.ui.dialogs.picker import Choice, Picker

        folds = [s.listing for s in reversed(self.scroll.sections) if isinstance(s, Fold)]
        last = self.scroll.shown[-1].section if self.scroll.shown else 0
        above = [s.listing for s in self.scroll.sections[last::-1] if isinstance(s, Fold)] or folds
        texts = {
            "the answer": self.subject and self.subject.answer,
            "the latest code": next((text.text for text in above if text.gutter is CODE), None),
            "the latest output": next((text.text for text in above if text.gutter is OUTPUT), None),
            "the screen": "\n".join(plain(line[1:-1]).rstrip() for line in self.lines[1:-1]),
            "all that is loaded": "\n".join(map(text_of, self.scroll.sections)),
        }
        choices = [Choice(text, name, one_line(text, 40)) for name, text in texts.items() if text]
        if text := await self.ui.ask(Picker("Copy", choices)):
            self.ui.copy(text)

    def _take(self, push: Push) -> None:
        if self._feed:
            self._feed.take(push)

    async def _open(self) -> None:
        if self._feed:
            await self._feed.open(self)

    async def _unwatch(self) -> None:
        with contextlib.suppress(SandtowerError):
            await self.session.watch(self, None)

    async def _page_back(self) -> None:
        try:
            await self.reach_further(-1)
        finally:
            self._paging = False

    def _fold_on_screen(self) -> int | None:
        sections = self.scroll.sections
        for place in reversed(self.scroll.shown):
            if isinstance(fold := sections[place.section], Fold) and fold.foldable:
                return place.section
        return None

    async def _toggle(self, index: int) -> None:
        fold, scroll = self.scroll.sections[index], self.scroll
        assert isinstance(fold, Fold)
        scroll.go(min(scroll.top, Place(index)))
        if fold.log:
            text = await self.session.call(cmd.GetLog(log=fold.log))
            fold.listing, fold.log = output(text), None
        fold.open = not fold.open

    def _present(self, task: Task) -> list[Section]:
        """What the task is doing now, and the key that helps."""
        hint, vitals = self.ui.keymap.hint, self.session.vitals.get(task.id)
        if task.ended:
            keys = [hint("say", "continues it")] if task.state == "done" else []
            keys = keys or [hint("why"), hint("resume"), hint("retry"), hint("other_model")]
            return [[Row(join(keys), [Span("  ")])]]
        now = [*look.glyph(task, vitals), Span(" "), *look.doing(task, vitals)]
        detail = [Span(one_line(task.detail), "dim")] if task.detail else []
        key: Line = []
        if task.state == "waiting":
            if self.screen.focused is not self.ui.desk.main.approvals:
                key = [Span("press ", "dim"), *hint("approvals", "to review")]
        elif task.state == "paused":
            key = hint("pause", "unpauses")
        elif task.state == "queued" or look.is_stuck(task, vitals):
            key = hint("why", "says why")
        return [[Row(), Row(join([now, detail, key]))]]
