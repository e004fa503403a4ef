"""The way on from each ending, and the budget that it takes."""

import math

from sandtower.core.advice import (
    Act,
    Advice,
    act,
    advise,
    change_limits,
    logs,
    resume,
    resume_batch,
    shell,
)
from sandtower.core.budgets import overspent
from sandtower.core.spec import Adjustment
from sandtower.core.state import Task
from sandtower.core.verdicts import Fix

_RESUME = Fix(label="resume", action="resume")
_NEW_CONSOLE = "from a console that was started with it"  # It keeps the variables of its start.


def remedy_for_ending(task: Task) -> tuple[Advice, Fix | None]:
    """For a task that has ended and is not done: the advice, and the fix if there is one."""
    if raised := _raised_budget(task, task.error_code):
        adjust = Adjustment.model_validate(raised)
        fix = Fix(label=f"double {task.error_code} and resume", adjust=adjust, action="resume")
        return advise("Give it more with ", change_limits("resume", task.id, raised), "."), fix
    if mending := _mend_first(task):
        return advise(*mending, "."), None
    first = "Go on from its last turn, in a fresh sandbox, with "
    if task.error_code == "host_disk":
        first = "Free some space on the disk of Sandtower's home, then "
    return advise(first, resume(task.id), "."), _RESUME


def with_other_model(task: str) -> Act:
    return act("change_model", f"resume {task} --model NAME")


def _mend_first(task: Task) -> list[str | Act]:
    """For an ending after which resuming with nothing changed would fail in the same way."""
    fork = f"fork {task.id} --turn {task.turns}"
    match task.error_code:
        case "batch_cost_budget":
            return ["Go on outside its batch with ", act("fork", fork)]
        case "cluster":
            anew = ". For another --runtime, --gpus or --image, run a new task instead"
            return ["Mend what the cluster refused, then ", resume(task.id), anew]
        case "files" if task.kept:
            return ["Mend it in ", shell(task.id), ", then ", resume(task.id)]
        case "hardening":
            return ["Find what the back end does not enforce with `sandtower doctor`"]
        case "image":
            return ["Mend the image (`sandtower doctor` checks it), then ", resume(task.id)]
        case "mcp":
            changed = ". If you change its settings, run the task again instead"
            return ["Mend the MCP server, then ", resume(task.id), changed]
        case "model_auth":
            again = resume_batch(task.batch, _NEW_CONSOLE)
            return ["Set OPENAI_API_KEY to a valid key, then ", again]
        case "model_config":
            return ["Mend the model's settings (see `sandtower config`), and run the task again"]
        case "model_context":
            larger = f"resume {task.id} --model NAME --context-window N"
            return ["Give it more room: ", act("change_model", larger, "a larger context window")]
        case "model_filter" | "model_refusal":
            return ["Reword it with ", act("fork", f"{fork} --message TEXT", "with a message")]
        case "model_not_found" | "model_protocol":
            url = act("change_model", f"resume {task.id} --base-url URL", "base url")
            return ["Name the chat API, which usually ends in /v1: ", url]
        case "model_quota":
            return ["Add credit to the model's account, then ", resume_batch(task.batch)]
        case "model_tls":
            again = resume(task.id, _NEW_CONSOLE)
            return ["Name the endpoint's authority in SSL_CERT_FILE, then ", again]
        case "model_unknown":
            return ["Name a model that the endpoint has: ", with_other_model(task.id)]
        case "setup":
            return ["Read ", logs(task.id), ", mend the --setup command, and run the task again"]
        case "team" | "tool":
            return [f"Mend the {task.error_code}'s code, then ", resume(task.id)]
    return []


def with_room_to_go_on(task: Task, fix: Fix) -> Fix:
    """The fix, which also raises a budget that would keep an ended task from going on."""
    if not (raised := _room_needed(task)):
        return fix
    adjust = (fix.adjust or Adjustment()).model_copy(update=raised)
    label = f"{fix.label}, and double {', '.join(raised)}"
    return fix.model_copy(update={"label": label, "adjust": adjust})


def making_room(task: Task) -> Act | None:
    """The same as an act of its own, if a budget is in the way."""
    raised = _room_needed(task)
    return change_limits("set", task.id, raised) if raised else None


def _room_needed(task: Task) -> dict[str, float]:
    spent = overspent(task, task.turns, task.worked, batch_cost=0) if task.ended else None
    return _raised_budget(task, spent.code) if spent else {}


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
