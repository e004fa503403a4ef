"""What a flow works with, and the message that starts one.

A flow is an async function whose first argument is a `FlowContext`. It runs in a worker, so it
can wait for dialogs and for the supervisor while the console goes on.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from textual.app import App
from textual.message import Message

from sandtower.core.state import Task
from sandtower.core.text import visible
from sandtower.ui.dialogs.confirm import ConfirmDialog
from sandtower.ui.dialogs.form import Form, FormField, OnSubmit
from sandtower.ui.dialogs.picker import Choice, Picker
from sandtower.ui.dialogs.prompt import Prompt
from sandtower.ui.dialogs.text import WIDEST, TextDialog
from sandtower.ui.draw.line import Line
from sandtower.ui.draw.rows import Section
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.terminal import clipboard
from sandtower.ui.terminal.terminal import Terminal
from sandtower.ui.widgets.messages import AskText, SelectTask

P = ParamSpec("P")
T = TypeVar("T")


class FlowContext:
    """The ways in which a flow asks the operator, calls the supervisor, and reports."""

    def __init__(self, app: App[Any], state: ConsoleState, terminal: Terminal) -> None:
        self.app, self.state, self.terminal = app, state, terminal
        self.link, self.tell = state.link, state.tell

    async def confirm(self, question: str, parts: Sequence[str | Section], verb: str) -> bool:
        return bool(await ConfirmDialog(self.state, question, parts, verb).ask(self.app))

    async def prompt(self, label: str, hint: str) -> str | None:
        return await Prompt(self.state, label, hint).ask(self.app)

    async def pick(self, heading: str, choices: Sequence[Choice[T]]) -> T | None:
        return await Picker(self.state, heading, choices).ask(self.app)

    async def form(
        self,
        heading: str,
        fields: Mapping[str, FormField],
        submit: OnSubmit,
        verb: str,
        preface: Sequence[Line] = (),
    ) -> bool:
        """False if the operator backs out."""
        return bool(await Form(self.state, heading, fields, submit, verb, preface).ask(self.app))

    async def show(self, heading: str, sections: list[Section], width: int = WIDEST) -> None:
        await TextDialog[None](self.state, heading, sections, width).ask(self.app)

    async def answer(self, question: AskText) -> None:
        prompt = Prompt(self.state, question.label, question.hint, question.value, question.changed)
        await question.answered(await prompt.ask(self.app))

    async def copy(self, text: str) -> None:
        self.tell(await clipboard.copy(visible(text), self.app.copy_to_clipboard))

    def select_first(self, started: list[Task]) -> None:
        """Select the first of the tasks that the operator has just started."""
        if started:
            self.link.adopt(started[:1])
            self.app.post_message(SelectTask(started[0].id))


class RunFlow(Message):
    """Asks the app to start a flow with these arguments."""

    def __init__(
        self,
        flow: Callable[Concatenate[FlowContext, P], Awaitable[object]],
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> None:
        super().__init__()
        self.flow, self.arguments, self.keywords = flow, arguments, keywords
