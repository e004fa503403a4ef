"""Applying one remedy to a whole group of tasks."""

from sandtower.core.causes.remedies import trouble_of
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Adjustment
from sandtower.core.state import Task
from sandtower.core.verdicts import Fix
from sandtower.protocol import commands as cmd
from sandtower.supervisor.handlers import control, starting
from sandtower.supervisor.handlers.caller import Caller


async def on_remedy(caller: Caller, command: cmd.ApplyRemedy) -> cmd.Outcome:
    chosen = await caller.select(cmd.Selection(tasks=command.tasks))
    fixes = [(task, fix) for task in chosen if (fix := _fix_for(task, command.remedy))]
    fixed = {task.id for task, _ in fixes}
    moved_on = "has moved on, and that is no longer its remedy."
    problems = [f"{task.label} {moved_on}" for task in chosen if task.id not in fixed]
    done = []
    # Those that have ended go back in one step, since there may be thousands.
    ended = [
        starting.Comeback(task, fix.adjust or Adjustment(), fix.say)
        for task, fix in fixes
        if task.ended
    ]
    if ended:
        credentials = control.required_credentials(ended[0].task, command.credentials)
        outcome = await starting.bring_back(caller, ended, credentials)
        done += outcome.tasks
        problems += outcome.problems
    for task, fix in fixes:
        if not task.ended:
            try:
                live = cmd.ApplyFix(task=task.id, fix=fix, credentials=command.credentials)
                done.append(await control.on_fix(caller, live))
            except SandtowerError as error:
                problems.append(f"{task.label}: {error}")
    return cmd.Outcome(tasks=done, problems=problems)


def _fix_for(task: Task, remedy: str) -> Fix | None:
    trouble = trouble_of(task)
    return trouble.fix if trouble and trouble.remedy == remedy else None
