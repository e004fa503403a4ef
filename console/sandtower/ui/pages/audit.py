"""The audit trail: every decision and intervention, newest first."""

import time
from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult

from sandtower.core.requests import AuditEntry
from sandtower.core.text import one_line
from sandtower.core.units import parse_duration
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.prompt import Prompt
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.rows import Listing, Section, fact, subheading
from sandtower.ui.draw.tasks import clock_time
from sandtower.ui.pages.page import Page
from sandtower.ui.widgets.table import Table

_PAGE = 300
_LOOKS = {"approved": ("✓", "good"), "denied": ("✗", "bad")}


class Trail(Table[AuditEntry]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Audit", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("open", "filter", "one_task", "period", "earlier")
    COLUMNS = (
        Column("WHEN", 12),
        Column("TASK", 12, grow=1),
        Column("KIND", 9, needs=90),
        Column("DECISION", 11),
        Column("BY", 14, grow=1),
        Column("OUTCOME", 8, needs=100),
        Column("CONTENT", 16, grow=4),
    )

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[AuditEntry] = []
        self._query = cmd.GetAudit(limit=_PAGE)
        self._scope = {"task": "", "period": ""}
        self._revision = 0

    def body(self, width: int, height: int) -> list[Line]:
        changed = self._revision != self.session.revision
        self.source.want(self._query, self._fetch, every=2 if changed else None)
        return super().body(width, height)

    async def _fetch(self) -> None:
        self._revision = self.session.revision
        self._entries = (await self.session.call(self._query))[::-1]

    def key(self, item: AuditEntry) -> str:
        return f"{item.task} {item.request} {item.at} {item.kind}"

    def items(self) -> list[AuditEntry]:
        return self._entries

    def accepts(self, item: AuditEntry, words: list[str]) -> bool:
        fields = (item.task, item.task_name, item.kind, item.decision, item.by, item.outcome)
        text = " ".join(filter(None, (*fields, item.reason, item.content))).lower()
        return all(word in text for word in words)

    def cells(self, item: AuditEntry) -> Sequence[Line]:
        decision = item.decision or item.kind
        sign, ink = _LOOKS.get(decision, ("·", "dim"))
        edited = Span("" if item.original is None else "edited ", "accent")
        return (
            [Span(clock_time(item.at), "dim")],
            [Span(one_line(item.task_name))],
            [Span(item.kind if item.decision else "operator", "dim")],
            [Span(f"{sign} {decision}", ink)],
            [Span(one_line(item.by))],
            [Span(item.outcome or "", "dim")],
            [edited, Span(one_line(item.content), "dim")],
        )

    def title(self, width: int) -> Line:
        return self.heading(", ".join(["Audit", *filter(None, self._scope.values())]), "audit")

    def empty(self, width: int, height: int) -> list[Line]:
        if self._query.since:
            period = self.ui.keymap.hint("period", "changes the period")
            return self.notice(width, height, "Nothing was decided in that time.", period)
        approvals = self.ui.keymap.hint("approvals", "goes to the approvals")
        return self.notice(width, height, "Nothing has been decided.", approvals)

    def offers(self, action: str) -> bool:
        if action == "earlier":
            return len(self._entries) == self._query.limit
        return super().offers(action)

    def do_earlier(self) -> None:
        self._ask_for(limit=2 * len(self._entries))

    def do_one_task(self) -> None:
        entry = None if self._query.task else self.current
        self._scope["task"] = one_line(entry.task_name, 40) if entry else ""
        self._ask_for(task=entry and entry.task)

    async def do_period(self) -> None:
        text = await self.ui.ask(Prompt("the last", hint="such as 30m or 2d; empty for all time"))
        if text is not None:
            self._ask_for(since=time.time() - parse_duration(text) if text else None)
            self._scope["period"] = text and f"the last {text}"

    async def do_open(self) -> None:
        if entry := self.current:
            await self.ui.ask(Sheet[None](f"{entry.task_name}: {entry.kind}", _in_full(entry)))

    def _ask_for(self, **changes: object) -> None:
        self._query = self._query.model_copy(update=changes)


def _in_full(entry: AuditEntry) -> list[Section]:
    facts = {
        "when": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.at)),
        "task": entry.task,
        "request": entry.request,
        "decision": entry.decision,
        "by": entry.by,
        "reason": entry.reason,
        "outcome": entry.outcome,
        "sha256": entry.sha256,
    }
    sections: list[Section] = [[fact(label, text) for label, text in facts.items() if text]]
    sections += [
        subheading("Content"),
        Listing(entry.content, language=entry.language, numbered=True),
    ]
    if entry.original is not None:
        sections += [subheading("The edit"), Diff(entry.original, entry.content)]
    return sections


class AuditPage(Page):
    FOOTER = ("back", "tasks", "fleet", "reaper", "commands")

    def panes(self) -> ComposeResult:
        yield Trail()
