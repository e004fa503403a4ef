"""The form that starts a task, or the tasks of a file."""

import asyncio
import os
from pathlib import Path

from textual.widget import Widget

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line, well_formed
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.settings.resolve import plan_tasks, require_key
from sandtower.ui.dialogs.dialog import DialogNotes, LineField, TextField
from sandtower.ui.dialogs.file_picker import FilePicker
from sandtower.ui.dialogs.form import Form
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.keymap import bindings

_HINTS = {
    "name": "made from the prompt",
    "profile": "one from config.toml",
    "model": "as configured",
    "base_url": "an OpenAI-compatible server",
    "approve": "ask, auto or deny",
    "network": "none, allowlist or ask",
    "allow_host": "hosts, separated by spaces",
    "memory": "such as 2g",
}


async def new_task(ui: FlowContext) -> None:
    await NewTaskForm(ui).ask(ui.app)


class NewTaskForm(Form):
    """A prompt, its inputs and the commonest settings. Empty fields come from the settings."""

    BINDINGS = bindings("New task", "Forms", "Fields", "Dialogs")

    def __init__(self, ui: FlowContext) -> None:
        model = ui.state.default_model
        hints = _HINTS | ({"model": model.name} if model else {})
        fields = {key: LineField(hint=hint) for key, hint in hints.items()}
        super().__init__(ui.state, "New task", fields, self._start_prompt, "start")
        self._ui = ui
        self._prompt = TextField(hint="What should the team do?")
        self._inputs: list[Path] = []

    def above(self) -> list[Widget]:
        return [self._prompt, DialogNotes(self.state, self._input_lines)]

    def keys(self) -> list[Line]:
        submit, cancel = super().keys()
        hint = self.keymap.hint
        drop = hint("drop_input") if self._inputs else []
        return [submit, hint("add_input"), drop, hint("task_file"), cancel]

    def action_add_input(self) -> None:
        self.state.spawn(self._pick_input)

    def action_drop_input(self) -> None:
        del self._inputs[-1:]

    def action_task_file(self) -> None:
        self.state.spawn(self._pick_task_file)

    async def _pick_input(self) -> None:
        path = await FilePicker(self.state, "Add an input", folders=True).ask(self.app)
        if path and path not in self._inputs:
            self._inputs.append(path)

    async def _pick_task_file(self) -> None:
        if path := await FilePicker(self.state, "Run a task file", folders=False).ask(self.app):
            await self.attempt(lambda values: self._start(values, path))

    def _input_lines(self) -> list[Line]:
        names = Span(one_line(", ".join(path.name for path in self._inputs), 120))
        shown = [names] if self._inputs else self.keymap.hint("add_input", "picks a file or folder")
        return [[], [Span(f"{'inputs':<16}", "dim"), *shown]]

    async def _start_prompt(self, values: dict[str, str]) -> str | None:
        if not self._prompt.text.strip():
            raise UsageError("Write what the team should do, or pick a task file.")
        return await self._start(values, None)

    async def _start(self, values: dict[str, str], file: Path | None) -> str | None:
        flags: dict[str, object] = dict(values)
        if hosts := values.get("allow_host"):
            flags["allow_host"] = hosts.replace(",", " ").split()
        if self._inputs:
            flags["inputs"] = [str(path) for path in self._inputs]
        plan = await asyncio.to_thread(
            plan_tasks,
            self.state.home,
            os.environ,
            Path.cwd(),
            prompts=[] if file else [well_formed(self._prompt.text.strip())],
            file=str(file) if file else None,
            flags=flags,
        )
        require_key(plan.specs, plan.credentials)
        tasks = plural(len(plan.specs), "task")
        if file:
            loosens = ["This file loosens the defaults:", *(f"  {line}" for line in plan.loosened)]
            parts = loosens if plan.loosened else ["It loosens none of the defaults."]
            verb = "trust it and start" if plan.loosened else "start"
            if not await self._ui.confirm(f"Start {tasks} from {file.name}?", parts, verb):
                return None
        submit = cmd.Submit(
            specs=plan.specs,
            credentials=plan.credentials,
            parallel=plan.parallel,
            cost_budget=plan.batch_cost_budget,
        )
        outcome = await self.state.link.call(submit)
        self._ui.select_first(outcome.tasks)
        return " ".join([f"Started {tasks}.", *plan.warnings, *outcome.warnings, *outcome.problems])
