"""Dialogs that are filled in and submitted. A refusal shows in them, so nothing typed is lost."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Label

from sandtower.core.errors import SandtowerError
from sandtower.ui.dialogs.dialog import Dialog, DialogBox, DialogNotes, LineField, TextField
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState

OnSubmit = Callable[[dict[str, str]], Awaitable[str | None]]


class Form(Dialog[bool]):
    """Labelled fields. `submit` gets those that are filled in, and returns what to tell the
    operator, or None to keep the form open. The `preface` stands above the fields."""

    BINDINGS = bindings("Forms", "Fields", "Dialogs")

    def __init__(
        self,
        state: ConsoleState,
        heading: str,
        fields: Mapping[str, LineField],
        submit: OnSubmit,
        verb: str,
        preface: Sequence[Line] = (),
    ) -> None:
        super().__init__(state)
        self._preface = [[], *preface, []] if preface else []
        self.problem = ""
        self._busy = False
        self._heading, self._fields, self._submit, self._verb = heading, fields, submit, verb

    def compose(self) -> ComposeResult:
        rows = [
            Horizontal(Label(Content(key.replace("_", " "))), field)
            for key, field in self._fields.items()
        ]
        yield DialogBox(self._heading, *self.above(), *rows, DialogNotes(self.state, self._foot))

    def above(self) -> list[Widget]:
        """What stands above the fields. By default it is an empty line."""
        return [DialogNotes(self.state, lambda: self._preface) if self._preface else Label(" ")]

    def keys(self) -> list[Line]:
        return [self.keymap.hint("submit", self._verb), self.keymap.hint("close", "cancel")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("accept", "field_below", "field_above"):
            return isinstance(self.focused, LineField)
        return action != "next_field" or bool(self._fields)

    def action_next_field(self) -> None:
        self.focus_next()

    def action_previous_field(self) -> None:
        self.focus_previous()

    def action_submit(self) -> None:
        self.state.spawn(partial(self.attempt, self._submit))

    action_field_below = action_next_field
    action_field_above = action_previous_field
    action_accept = action_submit

    async def attempt(self, submit: OnSubmit) -> None:
        if self._busy:
            return
        self._busy, self.problem = True, ""
        self.state.changed()
        typed = {key: field.value.strip() for key, field in self._fields.items()}
        try:
            told = await submit({key: text for key, text in typed.items() if text})
            if told is not None:
                self.finish(True)
                self.state.tell(told)
        except SandtowerError as error:
            self.problem = str(error)[:600]
            if self.finished:
                raise
        finally:
            self._busy = False

    def _foot(self) -> list[Line]:
        problem = [[Span(line, "bad")] for line in self.problem.splitlines()[:4]]
        if not self._busy:
            return [[], *problem, join(self.keys())]
        # With another dialog on top, it waits for the operator.
        return [[], *problem, [Span("Working…", "dim")] if self.is_active else []]


class Editor(Form):
    """A form that is one large field of code, with `notes` beneath it."""

    def __init__(
        self,
        state: ConsoleState,
        heading: str,
        text: str,
        submit: Callable[[str], Awaitable[str | None]],
        verb: str,
    ) -> None:
        super().__init__(state, heading, {}, lambda _: submit(self.area.text), verb)
        self.area = TextField(text, code=True)
        self.notes: list[Line] = []

    def above(self) -> list[Widget]:
        return [self.area, DialogNotes(self.state, lambda: self.notes)]
