"""One request, laid out to be read before it is decided."""

import json
import time
from collections import defaultdict
from dataclasses import replace

from sandtower.core.hints import Hint
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.core.text import digest, has_hidden, one_line
from sandtower.core.units import format_clock, plural
from sandtower.protocol.summaries import may_be_cut
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Line, Span, elide, fit, join, spread
from sandtower.ui.draw.request_parts import context_parts, rehearsal_parts
from sandtower.ui.draw.rows import Listing, Row, subheading
from sandtower.ui.draw.viewport import Place, Viewport

# The indexes of the sections. The warnings come first, and the diff starts with its heading.
CONTENT, DIFF = 1, 2


class Review:
    """A request's warnings, content and diff. It counts the lines that have not been in view."""

    def __init__(self, request: Request, task: Task | None) -> None:
        self.amend(request)
        self.listing = _listing(request)
        self.diff = None if request.previous is None else Diff(request.previous, request.content)
        self.viewport = Viewport([[], self.listing])
        if self.diff is not None:
            self.viewport.sections += [
                subheading("Changes from the task's previous block"),
                self.diff,
            ]
        self._task = task
        self._hidden = has_hidden(request.content)
        self._read = Place()  # everything before it has been on screen
        self.annotate([])

    def amend(self, request: Request) -> None:
        """Take the same request with a new message or rehearsal. What was read stays read."""
        self.request = request
        self.above = context_parts(request.context)
        self.below = rehearsal_parts(request.rehearsal)

    def wanted(self, width: int, most: int) -> int:
        """The lines that it could fill, up to `most`. None of them counts as read."""
        return len(Viewport(self.viewport.sections).view(width, most))

    def annotate(self, hints: list[Hint]) -> None:
        if hints:
            flagged = {hint.line: "warn bold" for hint in hints}
            self.listing = replace(self.listing, flagged=flagged)
        self.viewport.sections[:DIFF] = self._notes(hints), self.listing

    def view(self, width: int, height: int) -> list[Line]:
        lines = self.viewport.view(width, height)
        if self.viewport.top <= max(self._read, Place(CONTENT)):
            self._read = max(self._read, self.viewport.below or Place(DIFF))
        return lines

    @property
    def unread(self) -> int:
        """Lines of the content that have not been on screen whole."""
        if self._read.section > CONTENT:
            return 0
        read = self.listing.line_of(self._read.row) if self._read.section == CONTENT else 0
        return self.listing.line_count - read

    def _notes(self, hints: list[Hint]) -> list[Row]:
        request, task = self.request, self._task
        lines: dict[str, list[int]] = defaultdict(list)
        for hint in hints:
            lines[hint.text].append(hint.line)
        warnings = [f"{text} ({_line_numbers(found)})" for text, found in lines.items()]
        if self._hidden and all(hint.kind != "hidden" for hint in hints):
            warnings.append("has hidden characters")
        if request.kind == "tool":
            warnings.append("runs on this machine, outside the sandbox")
        elif request.kind == "code" and task and not task.spec.sealed:
            networked = task.spec.network.mode != "none"
            warnings.append(
                f"this task has {'network access' if networked else 'a writable mount'}"
            )
        notes = [[Span(f"▲ {warning}", "warn")] for warning in warnings]
        if self.diff is not None:
            notes.append([Span(f"↻ a retry: {self.diff.summary}", "dim", "show_diff")])
        if request.why:
            notes.append([Span(one_line(request.why, 400), "dim")])
        return [Row(join(notes, "   "))] if notes else []


def count_prompts(members: list[Request]) -> int:
    """How many different things the tasks of a group were told."""
    contexts = (request.context for request in members if request.context)
    return len({(context.prompt_sha256, context.message) for context in contexts})


def summary(request: Request, members: int, prompts: int, width: int) -> Line:
    """A request's row in the queue, for a group with so many members and prompts."""
    if request.kind == "code":
        count = request.content.removesuffix("\n").count("\n") + 1
        cut = may_be_cut(request) and digest(request.content) != request.sha256
        what = f"{request.language}, {'at least ' if cut else ''}{plural(count, 'line')}"
    else:
        what = f"{'host' if request.kind == 'network' else 'tool'} {one_line(request.content, 60)}"
    number, blocks = request.position
    facts = [
        [Span(what, "dim")],
        [Span(f"block {number} of {blocks}", "bold")] if blocks > 1 else [],
        [Span(f"×{members} tasks", "accent bold")] if members > 1 else [],  # noqa: RUF001
        [Span(f"{prompts} prompts", "warn")] if prompts > 1 else [],
        [Span("rehearsed", "dim")] if request.rehearsal else [],
    ]
    room = min(max(width // 4, 10), 24)
    name = fit(elide([Span(one_line(request.task_name), "bold")], room), room)
    clock = [Span(format_clock(time.time() - request.at), "dim")]
    if request.expires_at:
        clock.append(Span(f" expires in {format_clock(request.expires_at - time.time())}", "warn"))
    return spread([Span(f"{request.id:>3} ", "dim"), *name, Span(" "), *join(facts)], clock, width)


def _listing(request: Request) -> Listing:
    if request.kind == "code":
        return Listing(request.content, language=request.language, numbered=True)
    if request.kind == "network":
        return Listing(f"Connect to {request.content}", "bold", [Span("  ")])
    return Listing(_tool_call(request.content), language="json", numbered=True)


def _tool_call(content: str) -> str:
    """One argument to a line, if that says exactly what the original says."""
    name, _, arguments = content.partition(" ")
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return content
    faithful = arguments in (json.dumps(parsed), json.dumps(parsed, ensure_ascii=False))
    return f"{name} {json.dumps(parsed, indent=2, ensure_ascii=False)}" if faithful else content


def _line_numbers(lines: list[int]) -> str:
    more = ", …" if len(lines) > 4 else ""
    return f"line{'s' if len(lines) > 1 else ''} {', '.join(map(str, lines[:4]))}{more}"
