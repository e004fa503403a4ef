"""Dialogs that are filled in and submitted. A refusal shows in them, so nothing typed is lost."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Label

from sandtower.core.errors import SandtowerError
from sandtower.settings.place import Refusal
from sandtower.ui.dialogs.choice import ChoiceField
from sandtower.ui.dialogs.dialog import Dialog, DialogBox, DialogNotes, LineField, TextField
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState

FormField = LineField | ChoiceField
OnSubmit = Callable[[dict[str, str]], Awaitable[str | None]]

_CHOOSING = [Span("Space lists the choices, and ← → or their first letters take one.", "dim")]


def _label(key: str) -> str:
    return key.replace("_", " ")


class FormFoot(DialogNotes):
    """Stays in view while the fields scroll. A refusal makes it grow over the lowest of them."""

    def on_resize(self) -> None:
        if isinstance(field := self.screen.focused, FormField):
            field.scroll_visible(animate=False)


class Form(Dialog[bool]):
    """Labelled fields. `submit` gets those that are filled in, and returns what to tell the
    operator, or None to keep the form open. The `preface` stands above the fields."""

    BINDINGS = bindings("Forms", "Fields", "Dialogs")

    def __init__(
        self,
        state: ConsoleState,
        heading: str,
        fields: Mapping[str, FormField],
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
        rows = [Horizontal(*self.labels(key), field) for key, field in self._fields.items()]
        foot = FormFoot(self.state, self._foot)
        yield DialogBox(self._heading, *self.above(), *rows, foot)

    def labels(self, key: str) -> list[Label]:
        """What stands to the left of a field."""
        return [Label(Content(_label(key)))]

    def above(self) -> list[Widget]:
        """What stands above the fields. By default it is an empty line."""
        return [DialogNotes(self.state, lambda: self._preface) if self._preface else Label(" ")]

    def keys(self) -> list[Line]:
        return [self.keymap.hint("submit", self._verb), self.keymap.hint("close", "cancel")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("accept", "field_below", "field_above"):
            return isinstance(self.focused, FormField)
        return action != "next_field" or bool(self._fields)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, FormField):
            event.widget.scroll_visible(animate=False)
        self.state.changed(0)

    def action_close(self) -> None:
        if not self._close_list():
            super().action_close()

    def action_next_field(self) -> None:
        self._close_list()
        self.focus_next()

    def action_previous_field(self) -> None:
        self._close_list()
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
        typed = {key: str(field.value).strip() for key, field in self._fields.items()}
        try:
            told = await submit({key: text for key, text in typed.items() if text})
            if told is not None:
                self.finish(True)
                self.state.tell(told)
        except SandtowerError as error:
            self.problem = self._point_at(error)[:600]
            if self.finished:
                raise
        finally:
            self._busy = False

    def _point_at(self, error: SandtowerError) -> str:
        """Go to the field that is refused, and name it as the form does."""
        if not (isinstance(error, Refusal) and error.flag):
            return self.state.link.explain(error)
        if field := self._fields.get(error.flag):
            self.set_focus(field)
        return f"{_label(error.flag)}: {error.reason}"

    def _close_list(self) -> bool:
        """Whether a field's list of choices was open."""
        for field in self._fields.values():
            if isinstance(field, ChoiceField) and field.expanded:
                field.expanded = False
                self.set_focus(field)
                return True
        return False

    def _foot(self) -> list[Line]:
        problem = [[Span(line, "bad")] for line in self.problem.splitlines()[:4]]
        if not self._busy:
            choosing = isinstance(self.focused, ChoiceField)
            return [_CHOOSING if choosing else [], *problem, join(self.keys())]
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
