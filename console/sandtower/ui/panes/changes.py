"""The files that a task added, changed, deleted and renamed, above the selected one's diff."""

from functools import partialmethod
from typing import ClassVar

from sandtower.core.changes import ChangeKind, FileChange, describe_changes
from sandtower.core.text import one_line
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, elide, join, measure, spread, wrap
from sandtower.ui.draw.viewport import Viewport
from sandtower.ui.flows.changes import apply_changes
from sandtower.ui.flows.context import FlowContext, RunFlow
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.tabs import DetailTab
from sandtower.ui.state.changes import ChangesLoader
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.table import ItemTable

_SIGNS: dict[ChangeKind, Span] = {
    "added": Span("+", "good"),
    "changed": Span("~", "accent"),
    "deleted": Span("-", "bad"),
    "renamed": Span("→", "accent"),
}
_LINES_PER_NOTCH = 3


class ChangesPane(ItemTable[FileChange]):
    """The keys for a row choose a file. Those for a page, and the wheel, scroll its diff."""

    BINDINGS = bindings("Changes", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("apply", "next_turn", "read_diff", "open", "filter")
    COLUMNS = (
        Column("", 1),
        Column("FILE", 12, grow=1, tagged=True),
        Column("CHANGE", 8, needs=50),
        Column("LINES", 11, right=True),
    )

    loader: ChangesLoader

    def __init__(self, state: ConsoleState, loader: ChangesLoader) -> None:
        super().__init__(state, loader)
        self._diff = Viewport()
        self._diff_of: object = None  # the loader's subject and the path

    def key(self, item: FileChange) -> str:
        return item.path

    def items(self) -> list[FileChange]:
        """Edits to existing files come first, since a review is mostly about those."""
        files = self.loader.value.files if self.loader.value else []
        return sorted(files, key=lambda file: file.kind != "changed")

    def cells(self, item: FileChange) -> list[Line]:
        added = [Span(f"+{item.added:,}", "good")] if item.added else []
        removed = [Span(f"-{item.removed:,}", "bad")] if item.removed else []
        lines = [Span("binary", "dim")] if item.binary else join([added, removed], " ")
        return [[_SIGNS[item.kind]], [Span(one_line(item.label, 1000))], [Span(item.kind)], lines]

    def preface(self, width: int) -> list[Line]:
        if (task := self.loader.task) is None:
            return []
        turn, changes = self.loader.turn, self.loader.value
        scope = Span(f"turn {turn} of {task.turns}", "accent bold") if turn else Span("all turns")
        counts = [Span(describe_changes(changes.files), "bold")] if changes else []
        lines = [spread(counts, [scope], width)]
        for text in changes.warnings[:2] if changes else ():
            lines += wrap([Span(one_line(text, 2 * width - 20), "warn")], width)
        return lines

    def body(self, width: int, height: int) -> list[Line]:
        if (file := self.current) is None:
            self._diff = Viewport()
            return super().body(width, height)
        files = min(len(self.rows), max(height // 3 - 1, 2))
        lines = super().body(width, len(self.preface(width)) + 1 + files)
        name = elide([Span(f" {one_line(file.path, 1000)} ", "bold")], width - 4)
        rule = Span("─" * (width - 2 - measure(name)), "faint")
        lines.append([Span("──", "faint"), *name, rule])
        return lines + self._diff_lines(file, width, height - len(lines))

    def border(self, width: int) -> Border:
        border = super().border(width)
        border.extent = self._diff.extent()
        return border

    def empty(self, width: int, height: int) -> list[Line]:
        if (task := self.loader.task) is None:
            return self.notice(width, height, "The selected task's changes show here.")
        if self.loader.turn:
            step = self.keymap.hint("next_turn", "shows the next")
            return self.notice(width, height, "This turn changed no files.", step)
        return self.notice(width, height, f"It has changed no files{'' if task.ended else ' yet'}.")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("apply", "next_turn", "previous_turn"):
            return self.loader.task is not None
        return super().check_action(action, parameters)

    def shows_hint(self, action: str) -> bool:
        if action == "read_diff":
            return self._diff.below is not None
        return super().shows_hint(action) and (action != "apply" or bool(self.rows))

    def wheel(self, direction: int) -> None:
        self._diff.move(_LINES_PER_NOTCH * direction)

    def action_page_down(self) -> None:
        self._diff.move(max(self._diff.height - 1, 1))

    def action_page_up(self) -> None:
        self._diff.move(-max(self._diff.height - 1, 1))

    def action_open(self) -> None:
        """Show the diff in a dialog, where it can be searched and copied."""
        if (file := self.current) and (patch := self.loader.patch.value):
            self.post_message(RunFlow(FlowContext.show, f"{file.label}  {file.extent}", [patch]))

    def action_apply(self) -> None:
        if self.loader.task:
            self.loader.turn = None  # It applies all turns, so the pane shows all.
            self.post_message(RunFlow(apply_changes, self.loader.task))

    def look_at(self, path: str) -> None:
        """Select this file, if it is listed."""
        if path != self.cursor and any(file.path == path for file in self.listed):
            self.select(path)

    def _step(self, step: int) -> None:
        self.loader.step(step)

    action_read_diff = action_page_down
    action_next_turn = partialmethod(_step, 1)
    action_previous_turn = partialmethod(_step, -1)

    def _diff_lines(self, file: FileChange, width: int, height: int) -> list[Line]:
        patch = self.loader.patch
        if (self.loader.subject, file.path) != self._diff_of:
            self._diff, self._diff_of = Viewport(), (self.loader.subject, file.path)
        if patch.value is None or not patch.value.text:
            said = (
                "Loading…" if patch.loading else f"{file.kind}, {file.extent or 'no lines differ'}"
            )
            return self.notice(width, height, patch.problem or said)
        self._diff.sections = [patch.value]
        return self._diff.view(width, height)


class ChangesTab(DetailTab, ChangesPane):
    """The selected task's changes."""

    NAME = "Changes"
    HINTS = (*ChangesPane.HINTS, "next_tab")


class PinnedChanges(ChangesPane):
    """One of the tasks whose changes stand side by side, titled with its name and its grade."""

    def title(self, width: int) -> Line:
        if (task := self.loader.task) is None:
            return self.heading("Gone")
        return self.heading(look.short_name(task, max(width - 27, 8)))

    def border(self, width: int) -> Border:
        border = super().border(width)
        if task := self.loader.task:
            border.corner = look.status(task, self.link.vitals.get(task.id))
        return border
