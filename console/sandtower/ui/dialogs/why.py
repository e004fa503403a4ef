"""Why a task is where it is, with the remedy on one key."""

from collections.abc import Awaitable, Callable

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Stack
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.verdicts import Diagnosis, Fix
from sandtower.ui.dialogs.text import GuardedDialog
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.draw.rows import Listing, Row, Section, subheading
from sandtower.ui.draw.syntax import highlight
from sandtower.ui.draw.tasks import short_name
from sandtower.ui.keymap import bindings
from sandtower.ui.state.advice import Adviser
from sandtower.ui.state.console import ConsoleState

_INKS = {
    "healthy": "good",
    **dict.fromkeys(("ended", "queued", "paused", "starved", "sandbox", "pending"), ""),
}
_DEPTH = 6  # library frames shown for each thread


class WhyDialog(GuardedDialog[Fix]):
    """Shows what `diagnose` finds, and ends with the fix once `apply` has applied it.

    `apply` returns False if the operator has thought better of it. If a fix is refused, the dialog
    says so and looks again. The operator did not ask for what it then finds, so the next fix waits
    for a quiet keyboard.
    """

    BINDINGS = bindings("Why", "Dialogs")

    def __init__(
        self,
        state: ConsoleState,
        task: Task,
        diagnose: Callable[[], Awaitable[Diagnosis]],
        apply: Callable[[Fix], Awaitable[bool]],
    ) -> None:
        super().__init__(state, f"Why: {short_name(task, 60)}", [], width=96)
        self._subject, self._diagnose, self._apply = task, diagnose, apply
        self._fix: Fix | None = None
        self._drawn_fix: Fix | None = None
        self._refusal: list[Section] = []

    def on_mount(self) -> None:
        self.action_again()

    def keys(self) -> Line:
        hint, fix = self.keymap.hint, []
        self._drawn_fix = self._fix
        if self._fix and self._refusal:
            fix = self.guarded_hint("fix", one_line(self._fix.label, 44))
        elif self._fix:
            fix = hint("fix", one_line(self._fix.label, 44), "warn")
        return join([fix, hint("again"), hint("close")], "   ")

    def action_again(self) -> None:
        self._refusal = []
        self.state.spawn(self._look)

    def action_fix(self) -> None:
        self.state.spawn(self._apply_drawn_fix)

    async def _apply_drawn_fix(self) -> None:
        fix = self._drawn_fix
        if fix is None or (self._refusal and not await self.guard.admits()):
            return
        self._withdraw_fix()
        try:
            applied = await self._apply(fix)
        except SandtowerError as error:
            if self.finished:
                raise
            self._refusal = [[Row()], self._complaint(error)]
            await self._look()
        else:
            if applied:
                self.finish(fix)
            else:
                self._fix = fix

    async def _look(self) -> None:
        self._withdraw_fix()
        self.show([*self._refusal, [Row(), Row([Span("Looking…", "dim")]), Row()]])
        try:
            diagnosis = await self._diagnose()
        except SandtowerError as error:
            self.show([*self._refusal, self._complaint(error)])
            return
        if diagnosis.fix and self._is_possible(diagnosis.fix):
            self._fix = diagnosis.fix
        link = self.state.link
        task = link.tasks.get(self._subject.id, self._subject)
        self.show([*self._refusal, *explain(diagnosis, task, link.adviser)])

    def _complaint(self, error: SandtowerError) -> Listing:
        return Listing(self.state.link.explain(error, [self._subject]), "bad", words=True)

    def _withdraw_fix(self) -> None:
        self._fix = self._drawn_fix = None
        self.guard.show(None)

    def _is_possible(self, fix: Fix) -> bool:
        resizes = fix.adjust and (fix.adjust.memory or fix.adjust.cpus or fix.adjust.pids)
        return not resizes or self.state.link.can_resize(self._subject.id)


def explain(diagnosis: Diagnosis, task: Task, adviser: Adviser) -> list[Section]:
    verdict = Span(diagnosis.verdict, f"{_INKS.get(diagnosis.verdict, 'warn')} bold")
    rows = [Row(), Row([Span("Verdict  ", "dim"), verdict])]
    if diagnosis.causes:
        rows.append(Row([Span(", ".join(diagnosis.causes), "bold")], [Span("Causes   ", "dim")]))
    evidence = (adviser.reword(line[:2000], task.error_code, [task]) for line in diagnosis.evidence)
    rows += [Row([Span(line)], [Span("  · ", "dim")]) for line in evidence]
    rows += [Row(), Row([Span(adviser.word(diagnosis.advice))], [Span("Remedy   ", "dim")])]
    if adviser.actions(diagnosis.advice) - {"fix"}:
        note = "Keys that are not listed below work once this is closed."
        rows.append(Row([Span(note, "dim")], [Span(" " * 9)]))
    return [rows, *map(_stack, diagnosis.stacks), [Row()]]


def _stack(stack: Stack) -> list[Row]:
    rows = subheading(one_line(f"{stack.thread} of process {stack.pid}, innermost call first"))
    skipped = False
    for n, frame in enumerate(stack.frames):
        if n >= _DEPTH and not frame.in_block:
            if not skipped:
                rows.append(Row([Span("  ⋯", "dim")]))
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
