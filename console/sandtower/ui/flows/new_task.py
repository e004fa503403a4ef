"""The form that starts a task, or the tasks of a file."""

import asyncio
import os
from pathlib import Path

from textual.widget import Widget
from textual.widgets import Label, Select

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.text import one_line, well_formed
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.settings.config import load_config
from sandtower.settings.explain import ShownSetting
from sandtower.settings.resolve import explain, plan_tasks, require_key
from sandtower.settings.table import SETTINGS
from sandtower.settings.values import boolean
from sandtower.ui.dialogs.choice import NO, YES, ChoiceField
from sandtower.ui.dialogs.dialog import DialogNotes, TextField
from sandtower.ui.dialogs.file_picker import FilePicker
from sandtower.ui.dialogs.form import Form
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.fields import setting_field
from sandtower.ui.keymap import bindings

_KEYS = (
    *("name", "profile", "approve"),
    *("model", "base_url", "reasoning_effort", "api"),
    *("kernel", "image", "memory", "cpus"),
    *("network", "allow_host"),
    *("max_turns", "token_budget", "cost_budget", "time_limit", "block_timeout"),
    *("expected", "check", "check_input"),
)
# Where the help of the flag would not suit a field.
_HELP = {
    "name": "Made from the prompt if left empty.",
    "approve": "Auto approves sandbox code only.",
    "allow_host": "Hosts, separated by spaces.",
    "check_input": "Paths for the check alone, separated by commas.",
}


async def new_task(ui: FlowContext) -> None:
    await NewTaskForm(ui).ask(ui.app)


class NewTaskForm(Form):
    """A prompt, its inputs and the commonest settings.

    A field that is left alone gives nothing, and shows what the user's settings give instead.
    """

    BINDINGS = bindings("New task", "Forms", "Fields", "Dialogs")

    def __init__(self, ui: FlowContext) -> None:
        try:
            profiles = list(load_config(ui.state.home).profiles)
        except SandtowerError:
            profiles = []  # Showing the defaults reports it.
        self._profile = ChoiceField(profiles)
        fields = {key: self._profile if key == "profile" else setting_field(key) for key in _KEYS}
        super().__init__(ui.state, "New task", fields, self._start_prompt, "start")
        self._ui = ui
        self._prompt = TextField(hint="What should the team do?")
        self._inputs: list[Path] = []
        self._defaults_of: str | None = None  # the profile that the hints show; empty for the usual

    def above(self) -> list[Widget]:
        return [self._prompt, DialogNotes(self.state, self._input_lines)]

    def labels(self, key: str) -> list[Label]:
        first = next(other for other in _KEYS if _heading(other) == _heading(key))
        heading = Label(_heading(key) if key == first else "", classes="heading")
        return [heading, *super().labels(key)]

    def on_select_changed(self, event: Select.Changed) -> None:
        """A field also sends this when it is first shown."""
        if event.select is self._profile and event.value != self._defaults_of:
            self._defaults_of = self._profile.selection
            self._show_defaults()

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

    def _show_defaults(self) -> None:
        try:
            rows = explain(self.state.home, os.environ, self._defaults_of or None)
        except SandtowerError as error:
            rows, self.problem = [], str(error)
        defaults = {row.key: row.value for row in rows if not _is_unset(row)}
        for key, field in self._fields.items():
            # The profile's own hint stays that of the usual one.
            if key != "profile" or not self._defaults_of:
                field.set_hint(_hint(key, defaults.get(key)))
        self.state.changed(0)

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
        return [[], [Span(f"{'':<9}{'inputs':<18}", "dim"), *shown]]

    async def _start_prompt(self, values: dict[str, str]) -> str | None:
        if not self._prompt.text.strip():
            self.set_focus(self._prompt)
            raise UsageError("Write what the team should do, or pick a task file.")
        return await self._start(values, None)

    async def _start(self, values: dict[str, str], file: Path | None) -> str | None:
        flags: dict[str, object] = dict(values)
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


def _heading(key: str) -> str:
    flag = SETTINGS[key].flag
    return flag.section.value if flag else ""


def _is_unset(row: ShownSetting) -> bool:
    """For the network, and for an effort that the user has set, "none" is a value."""
    is_choice = row.key == "network" or (row.key == "reasoning_effort" and row.is_given)
    return row.value == "none" and not is_choice


def _hint(key: str, default: str | None) -> str:
    flag = SETTINGS[key].flag
    assert flag, "The form gives its fields as flags."
    text = _HELP.get(key, flag.help)
    if default is None:
        return text
    if flag.switch:
        default = YES if boolean(default) else NO
    return f"{one_line(default, 40)} · {text}"
