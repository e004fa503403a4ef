"""The acts that errors name, by their codes.

An error is journalled, and crosses the socket, as one string that names commands. Whoever raises it
takes the command from here or from `advice`, so its code and its task tell which acts it can hold.
"""

from collections.abc import Iterable

from sandtower.core import advice
from sandtower.core.advice import Act, Advice, act
from sandtower.core.setbacks import TASK_BUDGETS
from sandtower.core.state import Task

# Short for the commands, in a sentence that has named the task already.
SAY = Act(kind="say", command="`say`")
RETRY = Act(kind="retry", command="`retry`")
RESUME = Act(kind="resume", command="`resume`")
DISCARD = Act(kind="discard", command="`discard`")

LIST_HISTORY = act("list_history", "ps --all")
LIST_BATCHES = act("list_batches", "batches")
LIST_REQUESTS = act("list_requests", "approvals")
LIST_FILES = act("list_files", "files TASK")
LIST_CHANGES = act("list_changes", "diff TASK --stat")
SAVE_FILES = act("save_files", "files TASK --changed --to DIR")

_OF_NO_TASK: dict[str | None, tuple[Act, ...]] = {
    "usage": (LIST_HISTORY, LIST_BATCHES, LIST_REQUESTS, LIST_FILES, LIST_CHANGES, SAVE_FILES),
    "disconnected": (LIST_HISTORY,),
    "shutdown": (advice.RESUME_ALL,),
    "crash": (advice.RESUME_ALL,),
    "sandbox": (advice.SLOTS,),
    None: (SAY, RETRY, advice.RESUME_ALL),
}


def more_budget(task: str, command: str, setting: str) -> Act:
    return Act(
        kind="change_limits",
        command=f"sandtower {command} {task} --{setting.replace('_', '-')} MORE",
        detail=f"raise {setting.replace('_', ' ')}",
    )


def fork_from(task: str, turn: int) -> Act:
    return Act(kind="fork", command=f"sandtower fork {task} --turn {turn}")


def resume_after_loss(task: str) -> Act:
    return Act(kind="resume", command=f"sandtower resume {task}")


def discard(task: str) -> Act:
    return act("discard", f"discard {task}")


def advice_in(error: str, code: str | None, tasks: Iterable[Task] = ()) -> Advice:
    """The error, with its acts set apart. `tasks` are those that it may be about.

    There is no code for a problem or a warning that comes with a reply.
    """
    # An error in saving the files may follow any other, under the code of the first.
    acts = [*_OF_NO_TASK.get(code, ()), advice.PRUNE]
    for task in tasks:
        acts += _of_task(task, code)
    parts: list[str | Act] = [error]
    for one in acts:
        parts = [piece for part in parts for piece in _set_apart(part, one)]
    return Advice(parts=tuple(parts))


def _of_task(task: Task, code: str | None) -> list[Act]:
    acts = [advice.shell(task.id), RESUME, DISCARD]  # the offer of a kept sandbox
    if code is None:
        acts += [advice.kill(task.id), discard(task.id)]
    for setting in TASK_BUDGETS:
        if code in (setting, None):
            acts += [more_budget(task.id, command, setting) for command in ("set", "resume")]
    if code in ("batch_cost_budget", None):
        acts.append(fork_from(task.id, task.turns))
    elif code == "sandbox":
        acts.append(resume_after_loss(task.id))
    elif code == "journal":
        acts.append(advice.resume(task.id))
    elif code and code.startswith("model"):
        acts.append(advice.resume_batch(task.batch))
    return acts


def _set_apart(part: str | Act, found: Act) -> list[str | Act]:
    if isinstance(part, Act):
        return [part]
    first, *others = part.split(found.command)
    pieces: list[str | Act] = [first]
    for text in others:
        pieces += [found, text]
    return pieces
