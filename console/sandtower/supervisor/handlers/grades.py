"""Commands that judge ended tasks, or put them aside."""

import asyncio
from collections.abc import Sequence

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import GradingSpec, TaskSpec
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.protocol import commands as cmd
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import events
from sandtower.supervisor.task.grading import grade_result
from sandtower.workspace.overlay import store_all_check_files
from sandtower.workspace.store import Stored


async def on_set_grade(caller: Caller, command: cmd.SetGrade) -> cmd.Outcome:
    ended, problems = await _ended(caller, command.select)
    grade, reason = command.grade, one_line(command.reason, 1000)
    text = ": ".join(filter(None, (grade or "none", reason)))
    caller.ledger.emit(
        *(caller.intervention(task, "grade", text) for task in ended),
        *(ev.Graded(task=t.id, grade=grade, reason=reason, by=caller.hello.by) for t in ended),
    )
    return _outcome(caller, ended, problems)


async def on_dismiss(caller: Caller, command: cmd.Dismiss) -> cmd.Outcome:
    ended, problems = await _ended(caller, command.select)
    changed = [task for task in ended if task.dismissed != command.dismissed]
    action = "dismiss" if command.dismissed else "undismiss"
    caller.ledger.emit(
        *(caller.intervention(task, action) for task in changed),
        *(ev.Dismissed(task=task.id, dismissed=command.dismissed) for task in changed),
    )
    return _outcome(caller, changed, problems)


_AT_ONCE_ON_MANY_MACHINES = 8


async def on_check(caller: Caller, command: cmd.CheckTasks) -> cmd.Outcome:
    ended, problems = await _ended(caller, command.select)
    if not (command.select.tasks or command.select.states):
        ended = [task for task in ended if task.state in ("done", "failed")]  # not cut short
    specs = {task.id: _with_grading(task.spec, command) for task in ended}
    at_once = 1
    if any(spec.grading.check for spec in specs.values()):
        backend = await caller.services.link.backend_for(caller.hello)
        at_once = max(backend.info.cpus or _AT_ONCE_ON_MANY_MACHINES, 2)
    chosen, warnings = [], []
    for task in ended:
        if not specs[task.id].grading.is_given:
            problems.append(
                f"{task.label} has nothing to be graded by. Give --check or --expected."
            )
        elif task.id in caller.supervisor.checking:
            problems.append(f"{task.label} is being checked already.")
        elif task.graded and task.graded.by and not command.select.tasks:
            warnings.append(f"{task.label} keeps the grade that you gave it, unless you name it.")
        else:
            chosen.append(task)
    caller.supervisor.checking.update(task.id for task in chosen)
    try:
        warnings += await _set_grading(caller, chosen, command)
        graded = await _grade_all(caller, chosen, at_once, problems)
    finally:
        caller.supervisor.checking.difference_update(task.id for task in chosen)
    return _outcome(caller, graded, problems).model_copy(update={"warnings": warnings})


async def _ended(caller: Caller, selection: cmd.Selection) -> tuple[list[Task], list[str]]:
    """The chosen tasks that have ended, and a line for each other that was asked for by name."""
    chosen = await caller.select(selection)
    live = [task for task in chosen if not task.ended and selection.tasks]
    problems = [f"{task.label} is {task.state}, and has not ended." for task in live]
    return [task for task in chosen if task.ended], problems


def _with_grading(spec: TaskSpec, command: cmd.CheckTasks) -> TaskSpec:
    grading = GradingSpec.model_validate(spec.grading.model_dump() | command.grading)
    return spec.model_copy(update={"grading": grading})


async def _set_grading(caller: Caller, tasks: Sequence[Task], command: cmd.CheckTasks) -> list[str]:
    """The new grading stays on the tasks, and goes to their retries. Returns warnings."""
    with caller.services.store.holding() as store:
        files: list[Stored | None] = [None] * len(tasks)
        if "check_inputs" in command.grading:
            specs = [_with_grading(task.spec, command) for task in tasks]
            files = await asyncio.to_thread(store_all_check_files, store, specs)
        changes: list[ev.Event] = []
        for chosen, stored in zip(tasks, files, strict=True):
            task = caller.ledger.task(chosen.id)
            changes.append(caller.intervention(task, "check"))
            if (spec := _with_grading(task.spec, command)) != task.spec:
                changes.append(ev.SpecChanged(task=task.id, spec=spec))
            if stored:
                changes.append(ev.CheckFilesStored(task=task.id, snapshot=stored.snapshot))
        caller.ledger.emit(*changes)
    return list(dict.fromkeys(text for stored in files if stored for text in stored.warnings))


async def _grade_all(
    caller: Caller, tasks: Sequence[Task], at_once: int, problems: list[str]
) -> list[Task]:
    waiting, graded = iter(tasks), set()

    async def work() -> None:
        for task in waiting:
            try:
                await _grade(caller, caller.ledger.task(task.id))
                graded.add(task.id)
            except SandtowerError as error:
                problems.append(f"{task.label}: {error}")

    await asyncio.gather(*(work() for _ in range(at_once)))
    return [task for task in tasks if task.id in graded]


async def _grade(caller: Caller, task: Task) -> None:
    gone_on = SandtowerError("It has been set going again, so that result is no longer its last.")
    if not task.ended:
        raise gone_on
    graded = await grade_result(caller.services, task, task.answer or "")
    since = caller.journal.query_now(events.types_since, task.id, task.seq)
    if "state" in since:
        raise gone_on
    if "grade" in since:
        raise SandtowerError("You graded it while its check ran, and your grade stands.")
    caller.ledger.emit(graded)


def _outcome(caller: Caller, tasks: Sequence[Task], problems: list[str]) -> cmd.Outcome:
    return cmd.Outcome(tasks=[caller.ledger.task(task.id) for task in tasks], problems=problems)
