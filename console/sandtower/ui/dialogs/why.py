"""Why a task is where it is, with the remedy on one key."""

from typing import ClassVar

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Stack
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.draw.rows import Listing, Row, Section, subheading
from sandtower.ui.draw.syntax import highlight

_INKS = {"healthy": "good", "ended": "", "queued": "", "paused": "", "sandbox": "bad"}
_DEPTH = 6  # library frames shown for each thread


class Why(Sheet[Fix]):
    SCOPES: ClassVar[tuple[str, ...]] = ("Why", "Dialogs")
    WIDTH = 96

    def __init__(self, task: Task) -> None:
        super().__init__(f"Why: {task.name}", [])
        self._subject = task
        self._fix: Fix | None = None
        self._offered: Fix | None = None  # the fix, once it has been drawn

    def on_mount(self) -> None:
        self.ui.perform("again", self)

    def keys(self) -> Line:
        hint, self._offered = self.ui.keymap.hint, self._fix
        fix = hint("fix", one_line(self._fix.label, 50), "warn") if self._fix else []
        return join([fix, hint("again"), hint("close")], "   ")

    async def do_again(self) -> None:
        self._fix = self._offered = None
        self.show([[Row(), Row([Span("Looking…", "dim")]), Row()]])
        try:
            diagnosis = await self.ui.session.call(cmd.Why(task=self._subject.id))
        except SandtowerError as error:
            self.show([Listing(str(error), "bad", words=True)])
            return
        self._fix = diagnosis.fix
        self.show(explain(diagnosis))

    def do_fix(self) -> None:
        if self._offered:
            self.finish(self._offered)


def explain(diagnosis: Diagnosis) -> list[Section]:
    verdict = Span(diagnosis.verdict, f"{_INKS.get(diagnosis.verdict, 'warn')} bold")
    rows = [Row(), Row([Span("Verdict  ", "dim"), verdict])]
    rows += [Row([Span(line[:2000])], [Span("  · ", "dim")]) for line in diagnosis.evidence]
    rows += [Row(), Row([Span(diagnosis.remedy)], [Span("Remedy   ", "dim")])]
    return [rows, *map(_stack, diagnosis.stacks), [Row()]]


def _stack(stack: Stack) -> list[Row]:
    rows = subheading(one_line(f"{stack.thread} of process {stack.pid}, innermost call first"))
    skipped = False
    for n, frame in enumerate(stack.frames):
        if n >= _DEPTH and not frame.in_block:
            rows += [] if skipped else [Row([Span("  ⋯", "dim")])]
            skipped = True
            continue
        skipped = False
        place = one_line(f"{frame.file}, line {frame.line}, in {frame.function}")
        sign = Span("▸ " if frame.in_block else "  ", "accent")
        rows.append(Row([Span(place, "" if frame.in_block else "dim")], [sign]))
        if source := frame.source.strip()[:2000]:
            tokens = highlight(source, "python") or [[(source, "")]]
            rows.append(Row([Span(*token) for token in tokens[0]], [Span("    ")], words=False))
    return rows
