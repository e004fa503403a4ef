"""The audit trail's table."""

import time

from sandtower.core.requests import AuditEntry
from sandtower.core.text import one_line
from sandtower.core.units import parse_duration
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.rows import Listing, Section, labelled, subheading
from sandtower.ui.draw.tasks import clock_time
from sandtower.ui.flows.context import FlowContext, RunFlow
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.records import AuditLoader
from sandtower.ui.widgets.messages import AskText
from sandtower.ui.widgets.table import ItemTable

_PAGE = 300
_LOOKS = {"approved": ("✓", "good"), "denied": ("✗", "bad")}


class AuditTable(ItemTable[AuditEntry]):
    """Every decision and intervention that `wanted` asks for, newest first."""

    BINDINGS = bindings("Audit", "Lists", "Moving")
    HINTS = ("open", "filter", "one_task", "period", "earlier")
    COLUMNS = (
        Column("WHEN", 12),
        Column("TASK", 12, grow=1, tagged=True),
        Column("KIND", 9, needs=90),
        Column("DECISION", 11),
        Column("BY", 14, grow=1),
        Column("OUTCOME", 8, needs=100),
        Column("CONTENT", 16, grow=4),
    )

    def __init__(self, state: ConsoleState, entries: AuditLoader) -> None:
        super().__init__(state, entries)
        self.wanted = cmd.GetAudit(limit=_PAGE)
        self._scope = {"task": "", "period": ""}

    def key(self, item: AuditEntry) -> str:
        return f"{item.task} {item.request} {item.at} {item.kind}"

    def filter_text(self, item: AuditEntry) -> str:
        fields = (item.task, item.task_name, item.kind, item.decision, item.by, item.outcome)
        return " ".join(filter(None, (*fields, item.reason, item.content)))

    def cells(self, item: AuditEntry) -> list[Line]:
        decision = item.decision or item.kind
        sign, ink = _LOOKS.get(decision, ("·", "dim"))
        edited = Span("" if item.original is None else "edited ", "accent")
        return [
            [Span(clock_time(item.at), "dim")],
            [Span(one_line(item.task_name))],
            [Span(item.kind if item.decision else "operator", "dim")],
            [Span(f"{sign} {decision}", ink)],
            [Span(one_line(item.by))],
            [Span(item.outcome or "", "dim")],
            [edited, Span(one_line(item.content), "dim")],
        ]

    def title(self, width: int) -> Line:
        return self.heading(", ".join(["Audit", *filter(None, self._scope.values())]), "audit")

    def empty(self, width: int, height: int) -> list[Line]:
        if self.wanted.since:
            period = self.keymap.hint("period", "changes the period")
            return self.notice(width, height, "Nothing was decided in that time.", period)
        approvals = self.keymap.hint("approvals", "goes to the approvals")
        return self.notice(width, height, "Nothing has been decided.", approvals)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "earlier":
            return len(self.items()) == self.wanted.limit
        return super().check_action(action, parameters)

    def action_earlier(self) -> None:
        self._ask_for(limit=2 * len(self.items()))

    def action_one_task(self) -> None:
        entry = None if self.wanted.task else self.current
        self._scope["task"] = one_line(entry.task_name, 40) if entry else ""
        self._ask_for(task=entry and entry.task)

    def action_period(self) -> None:
        hint = "such as 30m or 2d; empty for all time"
        self.post_message(AskText("the last", self._set_period, hint))

    def action_open(self) -> None:
        if self.current:
            self.post_message(RunFlow(_show_entry, self.current))

    async def _set_period(self, text: str | None) -> None:
        if text is not None:
            self._ask_for(since=time.time() - parse_duration(text) if text else None)
            self._scope["period"] = f"the last {text}" if text else ""

    def _ask_for(self, **changes: object) -> None:
        self.wanted = self.wanted.model_copy(update=changes)


async def _show_entry(ui: FlowContext, entry: AuditEntry) -> None:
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
    content = Listing(entry.content, language=entry.language, numbered=True)
    sections: list[Section] = [labelled(facts), subheading("Content"), content]
    if entry.original is not None:
        sections += [subheading("The edit"), Diff(entry.original, entry.content)]
    await ui.show(f"{entry.task_name}: {entry.kind}", sections)
