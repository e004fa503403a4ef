"""A task's events, told as the sections of a transcript."""

import re
from dataclasses import replace
from pathlib import PurePath

from sandtower.core import events as ev
from sandtower.core.requests import Request
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration, plural
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.draw.rows import Fold, Listing, Row, Section
from sandtower.ui.draw.tasks import LOOKS, clock_time

INDENT = [Span("  ")]
CODE = [Span("  ▏ ", "accent")]
OUTPUT = [Span("  ▏ ", "faint")]
_SIDE_TEXT = list(OUTPUT)  # it looks the same, but copying tells output by its very gutter

_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`\n]*$", re.MULTILINE)
_MOST_BLOCKS = 100
_WINDOW_SHOWN_FROM = 0.05
_CAUSES = {
    "timeout": "timed out",
    "oom": "out of memory",
    "pids": "process limit",
    "disk": "disk full",
    "interrupted": "interrupted",
}
_SCOPES = {"task": " for this task", "batch": " for this batch", "always": " always", "once": ""}


def speaker(name: str, ink: str, note: Line, right: Line | None = None) -> list[Row]:
    return [
        Row(),
        Row([Span(one_line(name, 40), f"{ink} bold"), Span("  "), *note], right=right or []),
    ]


def remark(sign: str, text: str, ink: str = "dim") -> Listing:
    return Listing(f"{sign} {text}", ink, INDENT, words=True)


def output(text: str) -> Listing:
    return Listing(text.replace("\r\n", "\n"), gutter=OUTPUT)


def side_text(label: str, text: str, head: int, tail: int = 0) -> list[Section]:
    """A model's words that are no reply, such as its reasoning. A fence in them is not code."""
    if not text.strip():
        return []
    words = Listing(text.replace("\r\n", "\n").strip("\n"), "dim", _SIDE_TEXT, words=True)
    return [[Row([Span(label, "dim italic")], INDENT)], Fold(words, head, tail)]


def reply_parts(text: str) -> list[Listing]:
    """Prose and fenced code, for display only. A fence may still be open."""
    parts: list[Listing] = []
    start, opened = 0, None
    for fence in _FENCE.finditer(text):
        if len(parts) > _MOST_BLOCKS:
            break
        if opened is None or (fence[1].startswith(opened[1]) and not fence[2]):
            parts.append(_part(text[start : fence.start()], opened))
            start, opened = fence.end() + 1, None if opened else fence
    parts.append(_part(text[start:], opened))
    return [part for part in parts if part.text]


def _part(text: str, fence: re.Match[str] | None) -> Listing:
    if fence:
        return Listing(text.replace("\r\n", "\n"), gutter=CODE, language=fence[2].lower())
    return Listing(text.replace("\r\n", "\n").strip("\n"), gutter=INDENT, words=True)


class Story:
    """Takes events in order. It may begin in the middle of a task."""

    def __init__(self) -> None:
        self.sections: list[Section] = []
        self._reply = ""
        self._requests: dict[str, Request] = {}
        self._headings: dict[str, list[Row]] = {}

    def add(self, event: ev.Event) -> None:
        self.sections += self._tell(event)

    def _tell(self, event: ev.Event) -> list[Section]:
        when = [Span(clock_time(event.at), "dim")]
        match event:
            case ev.Submitted():
                return _opening(event, when)
            case ev.Replied():
                self._reply = event.text
                parts = [Fold(part, 40, 8) for part in reply_parts(event.text)]
                reasoning = side_text("reasoning", event.reasoning, 1)
                return [speaker(event.agent, "accent", when, _usage(event)), *reasoning, *parts]
            case ev.Compacted():
                mark = remark("≡", event.headline, "")
                return [[Row()], mark, *side_text("summary", event.summary, 2)]
            case ev.Requested():
                return self._request(event)
            case ev.Decided():
                return self._decision(event)
            case ev.BlockFinished() if event.block.outcome != "denied":
                fold = Fold(output(event.block.output), 4, 6, event.log)
                fold.lines = event.lines
                return [*self._result(event.request, _outcome(event), event.seconds), fold]
            case ev.ToolFinished():
                outcome = Span("✓ returned", "good") if event.ok else Span("✗ failed", "bad")
                fold = Fold(output(event.output), 4, 6)
                return [*self._result(event.request, outcome, event.seconds), fold]
            case ev.Intervened(action="grant" | "revoke"):
                return []  # the Granted event tells it
            case ev.Intervened():
                note = [Span(f"{event.action} by {event.by}  "), *when]
                said = [Fold(Listing(event.text, "", INDENT, words=True), 12)] if event.text else []
                return [speaker("operator", "keyword", note), *said]
            case ev.Ended():
                return self._ending(event, when)
        return [aside] if (aside := _aside(event)) else []

    def _request(self, event: ev.Requested) -> list[Section]:
        request = self._requests[event.request.id] = event.request
        if request.kind == "network":
            return [remark("→", f"asks to reach {request.content}")] if event.asked else []
        if request.kind == "code" and request.content.strip() in self._reply:
            return []
        return [Fold(Listing(request.content, "", CODE, request.language), 20, 4)]

    def _decision(self, event: ev.Decided) -> list[Section]:
        approved = event.decision == "approved"
        request = self._requests.pop(event.request, None)
        number, count = request.position if request else (1, 1)
        place = f"block {number} of {count} " if count > 1 else ""
        edited = "edited and " if event.edited is not None else ""
        note = f"{place}{edited}{event.decision}{_SCOPES[event.scope]} by {event.by}"
        if request and request.kind == "network":
            return [remark("→", f"{request.content} {note}. {event.reason}")]
        heading = speaker("runner", "", [Span(one_line(note), "dim" if approved else "bad")])
        if approved:
            self._headings[event.request] = heading
        sections: list[Section] = [heading]
        if event.reason:
            sections.append(Listing(event.reason, "dim" if approved else "", INDENT, words=True))
        if event.edited is not None:
            sections.append(Diff(request.content if request else "", event.edited, OUTPUT))
        return sections

    def _result(self, request: str, outcome: Span, seconds: float) -> list[Section]:
        right = [outcome, Span(f"  {format_duration(seconds)}", "dim")]
        heading = self._headings.pop(request, None)
        latest = [section for section in self.sections[-3:] if isinstance(section, list)]
        if latest and latest[-1] is heading:
            heading[-1] = replace(heading[-1], right=right)
            return []
        return [speaker("runner", "", [], right)]

    def _ending(self, event: ev.Ended, when: Line) -> list[Section]:
        sign, ink = LOOKS[event.state]
        worked = [Span(f"worked {format_duration(event.worked)}", "dim")]
        sections: list[Section] = [speaker(f"{sign} {event.state}", ink, when, worked)]
        if event.error:
            sections.append(Listing(event.error, ink, INDENT, words=True))
        if event.answer and event.answer.strip() not in self._reply:
            sections.append(Fold(Listing(event.answer, "", INDENT, words=True), 60, 10))
        return sections


def _opening(event: ev.Submitted, when: Line) -> list[Section]:
    prompt = Fold(Listing(event.spec.prompt, "", INDENT, words=True), 12)
    heading = speaker("task", "keyword", when, [Span(event.task, "dim")])
    sections: list[Section] = [heading[1:], prompt]
    if names := [PurePath(path).name for path in event.spec.inputs]:
        sections.append(remark("+", one_line(", ".join(names), 400)))
    if event.parent:
        sections.append(remark("↳", f"from task {event.parent}"))
    return sections


def _aside(event: ev.Event) -> Listing | None:
    match event:
        case ev.Retrying():
            return remark("↻", event.headline)
        case ev.HostBlocked():
            return remark("⊘", f"blocked {event.host}:{event.port}: {event.reason}", "bad")
        case ev.Granted(grant=None):
            return remark("·", f"{event.by} revoked the standing approval")
        case ev.Granted():
            return remark("·", f"{event.by} approved the rest of this {event.grant}")
        case ev.Noted(level="alarm"):
            return remark("▲", event.text, "bad bold")
        case ev.Noted():
            return remark("·", event.text, "" if event.level == "warning" else "dim")
    return None


def _usage(event: ev.Replied) -> Line:
    tokens = "tokens unknown"
    if (total := event.tokens) is not None:
        tokens = plural(total, "token") if total < 1000 else f"{format_count(total)} tokens"
    share = event.window.share if event.window else None
    facts = (
        f"turn {event.turn}" if event.turn else "",
        format_duration(event.seconds),
        tokens,
        format_cost(event.cost) if event.cost else "",
        f"window {share:.0%}" if share and share >= _WINDOW_SHOWN_FROM else "",
    )
    return join(([Span(fact, "dim")] for fact in facts if fact), " · ")


def _outcome(event: ev.BlockFinished) -> Span:
    block = event.block
    label = _CAUSES.get(block.outcome, f"exit {block.exit_code}")
    label = f"setup: {label}" if event.setup else label
    return Span(f"✓ {label}", "good") if block.outcome == "ok" else Span(f"✗ {label}", "bad")
