"""Labelled fields. A refusal shows in the form, so nothing typed is lost."""

from collections.abc import Awaitable, Callable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from sandtower.core.errors import SandtowerError
from sandtower.ui.dialogs.dialog import Box, Dialog, Words
from sandtower.ui.dialogs.prompt import Field
from sandtower.ui.draw.line import Line, Span, join

Submit = Callable[[dict[str, str]], Awaitable[str | None]]


class Form(Dialog[bool]):
    """`submit` gets the fields that are filled in, and returns what to tell, or None to stay."""

    DEFAULT_CSS = """
    Form Horizontal { height: 1; }
    Form Horizontal Static { width: 17; color: $foreground 65%; }
    """
    SCOPES: ClassVar[tuple[str, ...]] = ("Forms", "Fields", "Dialogs")

    def __init__(
        self, heading: str, fields: Mapping[str, Field], submit: Submit, verb: str
    ) -> None:
        super().__init__()
        self.problem = ""
        self.busy = False
        self._heading, self._fields, self._submit, self._verb = heading, fields, submit, verb

    def compose(self) -> ComposeResult:
        rows = [
            Horizontal(Static(Content(key.replace("_", " "))), field)
            for key, field in self._fields.items()
        ]
        yield Box(self._heading, *self.above(), *rows, Words(self._foot))

    def above(self) -> list[Widget]:
        return [Words(lambda: [[]])]

    def keys(self) -> list[Line]:
        return [self.ui.keymap.hint("submit", self._verb), self.ui.keymap.hint("close", "cancel")]

    @property
    def values(self) -> dict[str, str]:
        return {
            key: field.value.strip() for key, field in self._fields.items() if field.value.strip()
        }

    def offers(self, action: str) -> bool:
        if action in ("accept", "field_below", "field_above"):
            return isinstance(self.focused, Field)
        return action != "next_field" or bool(self._fields)

    def do_next_field(self) -> None:
        self.focus_next()

    def do_previous_field(self) -> None:
        self.focus_previous()

    do_field_below = do_next_field
    do_field_above = do_previous_field

    def do_accept(self) -> None:
        self.ui.perform("submit", self)

    async def do_submit(self) -> None:
        await self.attempt(self._submit)

    async def attempt(self, submit: Submit) -> None:
        if self.busy:
            return
        self.busy, self.problem = True, ""
        self.ui.repaint()
        try:
            if (told := await submit(self.values)) is not None:
                self.finish(True)
                self.ui.tell(told)
        except SandtowerError as error:
            self.problem = str(error)[:600]
            if self.answer.done():
                raise
        finally:
            self.busy = False

    def _foot(self) -> list[Line]:
        problem = [[Span(line, "bad")] for line in self.problem.splitlines()[:4]]
        return [[], *problem, [Span("Working…", "dim")] if self.busy else join(self.keys())]
