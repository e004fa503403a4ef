"""Advice as the console words it: with the key for each act, and the place where that key works."""

from collections.abc import Iterable
from typing import NamedTuple

from sandtower.core.advice import Act, ActKind, Advice
from sandtower.core.state import Task
from sandtower.core.ways_on import advice_in
from sandtower.ui.actions import ACTIONS
from sandtower.ui.keymap import Keymap


class _Way(NamedTuple):
    action: str
    label: str = ""  # if the action's own would not be clear in a sentence
    place: str = ""  # if its key does not work on every page that shows a task
    place_action: str = ""  # the action that leads there


_WAYS: dict[ActKind, _Way] = {
    "list_tasks": _Way("tasks", "the task list"),
    "list_history": _Way("fleet", "the fleet view"),
    "list_batches": _Way("other_batch", "", "on the batch page", "batch"),
    "list_requests": _Way("approvals"),
    "read_transcript": _Way("detail", "the transcript"),
    "list_files": _Way("reload", "", "in the Files tab"),
    "save_files": _Way("save_all", "", "in the Files tab"),
    "list_changes": _Way("changes", "the Changes tab"),
    "approve": _Way("approve", "", "in the approvals"),
    "deny": _Way("deny", "", "in the approvals"),
    "say": _Way("say"),
    "shell": _Way("shell"),
    "interrupt": _Way("interrupt"),
    "unpause": _Way("pause", "unpause"),
    "change_limits": _Way("limits"),
    "change_model": _Way("other_model"),
    "kill": _Way("kill"),
    "resume": _Way("resume"),
    "resume_batch": _Way("resume", "", "for the whole group on the batch page", "batch"),
    "retry": _Way("retry"),
    "fork": _Way("fork"),
    "discard": _Way("discard"),
    "check": _Way("check"),
    "remedy": _Way("fix"),  # Only the why dialog shows the advice of a task that has a remedy.
    "prune": _Way("prune"),
    "slots": _Way("slots"),
}


class Adviser:
    """Words advice with the operator's own keys. An act that it may not do keeps its command."""

    def __init__(self, keymap: Keymap) -> None:
        self.keymap = keymap

    def word(self, advice: Advice) -> str:
        return "".join(part if isinstance(part, str) else self._name(part) for part in advice.parts)

    def reword(self, error: str, code: str | None = None, tasks: Iterable[Task] = ()) -> str:
        """An error, a problem or a warning, which may be about any of these tasks."""
        named = [task for task in tasks if task.id in error or task.batch in error]
        return self.word(advice_in(error, code, named))

    def error_of(self, task: Task) -> str:
        return self.reword(task.error, task.error_code, [task]) if task.error else ""

    def actions(self, advice: Advice) -> set[str]:
        """Those whose keys its wording names."""
        return {_WAYS[act.kind].action for act in advice.acts if self._has_key(act)}

    def _has_key(self, act: Act) -> bool:
        return self.keymap.allows(ACTIONS[_WAYS[act.kind].action])

    def _name(self, act: Act) -> str:
        if not self._has_key(act):
            return act.command
        way, key = _WAYS[act.kind], self.keymap.key
        label = way.label or ACTIONS[way.action].label
        if not self.keymap.keys(way.action):
            label = f"commands, then {ACTIONS[way.action].label}"
        if way.place:
            label += f", {way.place}"
        if way.place_action:
            label += f", `{key(way.place_action)}`"
        return f"`{key(way.action)}` ({label}{f': {act.detail}' if act.detail else ''})"
