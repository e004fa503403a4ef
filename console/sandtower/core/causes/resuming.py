"""The way on from each ending, and the budget that it takes."""

import math

from sandtower.core.budgets import overspent
from sandtower.core.spec import Adjustment
from sandtower.core.state import Task
from sandtower.core.verdicts import Fix

_RESUME = Fix(label="resume", action="resume")
_OTHER_URL = "Name the chat API, which usually ends in /v1: `sandtower resume {id} --base-url URL`."
_REWORD = "Reword it with `sandtower fork {id} --turn {turn} --message TEXT`."

# Resuming with nothing changed would fail in the same way.
_MEND_FIRST = {
    "batch_cost_budget": "Go on outside its batch with `sandtower fork {id} --turn {turn}`.",
    "hardening": "Find what the back end does not enforce with `sandtower doctor`.",
    "image": "Mend the image (`sandtower doctor` checks it), then `sandtower resume {id}`.",
    "model_auth": "Set OPENAI_API_KEY to a valid key, then `sandtower resume --batch {batch}`.",
    "model_config": "Mend the model's settings (see `sandtower config`), and run the task again.",
    "model_context": "Give it more room: `sandtower resume {id} --model NAME --context-window N`.",
    "model_filter": _REWORD,
    "model_not_found": _OTHER_URL,
    "model_protocol": _OTHER_URL,
    "model_quota": "Add credit to the model's account, then `sandtower resume --batch {batch}`.",
    "model_refusal": _REWORD,
    "model_tls": "Name the endpoint's authority in SSL_CERT_FILE, then `sandtower resume {id}`.",
    "model_unknown": "Name a model that the endpoint has: `sandtower resume {id} --model NAME`.",
    "setup": "Read `sandtower logs {id}`, mend the --setup command, and run the task again.",
    "team": "Mend the team's code, then `sandtower resume {id}`.",
    "tool": "Mend the tool's code, then `sandtower resume {id}`.",
}


def remedy_for_ending(task: Task) -> tuple[str, Fix | None]:
    """For a task that has ended and is not done: a sentence, and the fix if there is one."""
    resume = f"sandtower resume {task.id}"
    if raised := _raised_budget(task, task.error_code):
        adjust = Adjustment.model_validate(raised)
        fix = Fix(label=f"double {task.error_code} and resume", adjust=adjust, action="resume")
        return f"Give it more with `{resume} {_as_flag(raised)}`.", fix
    if task.error_code == "files" and task.kept:
        return f"Mend it in `sandtower shell {task.id}`, then `{resume}`.", None
    if task.error_code == "host_disk":
        return f"Free some space on the disk of Sandtower's home, then `{resume}`.", _RESUME
    if advice := _MEND_FIRST.get(task.error_code or ""):
        return advice.format(id=task.id, batch=task.batch, turn=task.turns), None
    return f"Go on from its last turn, in a fresh sandbox, with `{resume}`.", _RESUME


def with_room_to_go_on(task: Task, fix: Fix) -> Fix:
    """The fix, which also raises a budget that would keep an ended task from going on."""
    if not (raised := _room_needed(task)):
        return fix
    adjust = (fix.adjust or Adjustment()).model_copy(update=raised)
    label = f"{fix.label}, and double {', '.join(raised)}"
    return fix.model_copy(update={"label": label, "adjust": adjust})


def flag_for_room(task: Task) -> str:
    """The same as a flag of `set`. It is empty if no budget is in the way."""
    return _as_flag(_room_needed(task))


def _room_needed(task: Task) -> dict[str, float]:
    spent = overspent(task, task.turns, task.worked, batch_cost=0) if task.ended else None
    return _raised_budget(task, spent.code) if spent else {}


def _as_flag(raised: dict[str, float]) -> str:
    return " ".join(f"--{setting.replace('_', '-')} {value}" for setting, value in raised.items())


def _raised_budget(task: Task, setting: str | None) -> dict[str, float]:
    """Twice the budget, or twice what was used, since one turn can overshoot by any amount."""
    budget = task.spec.budget
    match setting:
        case "max_turns":
            return {setting: 2 * max(budget.max_turns, task.turns)}
        case "token_budget":
            return {setting: 2 * max(budget.token_budget or 0, task.tokens_counted)}
        case "cost_budget":
            spent = max(budget.cost_budget or 0, task.cost_counted)
            return {setting: math.ceil(200 * spent) / 100}
        case "time_limit":
            return {setting: math.ceil(2 * max(budget.time_limit, task.worked))}
    return {}
