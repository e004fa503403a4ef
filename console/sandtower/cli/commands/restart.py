"""Starting from a task that ran before: resume, retry and fork."""

import os
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.flags import NO_RESTART_FLAGS, RestartFlags
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName, find_task
from sandtower.cli.starting import ATTENDED, Attendance
from sandtower.client.connection import Connection
from sandtower.core.errors import UsageError
from sandtower.core.state import END_STATES
from sandtower.protocol import commands as cmd
from sandtower.settings.resolve import credentials_for, parse_adjustment


def resume(
    *tasks: TaskName,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    where: Filter = NO_FILTER,
    flags: RestartFlags = NO_RESTART_FLAGS,
    attendance: Attendance = ATTENDED,
    call: Invocation = PLAIN,
) -> int:
    """Continue tasks from their last finished turn, in fresh sandboxes.

    Parameters
    ----------
    everything
        Every interrupted task.
    """
    if everything and (tasks or where.state):
        raise UsageError("--all means every interrupted task. Drop it to choose tasks yourself.")
    if everything:
        selection = cmd.Selection(batch=where.batch, states=("interrupted",))
    else:
        selection = where.select(tasks, ("interrupted", "failed"))
    return _restart(cmd.Resume, selection, flags, attendance, call)


def retry(
    *tasks: TaskName,
    where: Filter = NO_FILTER,
    flags: RestartFlags = NO_RESTART_FLAGS,
    attendance: Attendance = ATTENDED,
    call: Invocation = PLAIN,
) -> int:
    """Start new tasks from the same prompts and inputs."""
    return _restart(cmd.Retry, where.select(tasks, END_STATES), flags, attendance, call)


def _restart(
    command: type[cmd.Resume] | type[cmd.Retry],
    selection: cmd.Selection,
    flags: RestartFlags,
    attendance: Attendance,
    call: Invocation,
) -> int:
    adjust = parse_adjustment(flags.given())

    async def begin(connection: Connection) -> cmd.Outcome:
        tasks = await connection.call(cmd.ListTasks(select=selection))
        if not tasks:
            output.note(f"There is no task to {command.__name__.lower()}.")
            return cmd.Outcome()
        credentials = credentials_for([task.spec for task in tasks], os.environ)
        return await connection.call(
            command(select=selection, credentials=credentials, adjust=adjust)
        )

    return attendance.start(call, begin)


def fork(
    task: TaskName,
    /,
    *,
    turn: Annotated[int, Parameter(metavar="N")],
    message: Annotated[str | None, Parameter(metavar="TEXT", allow_leading_hyphen=True)] = None,
    flags: RestartFlags = NO_RESTART_FLAGS,
    attendance: Attendance = ATTENDED,
    call: Invocation = PLAIN,
) -> int:
    """Branch a new task from a past turn, with that turn's files.

    Parameters
    ----------
    turn
        The last turn to keep. 0 keeps only the prompt and the inputs.
    message
        What the new task's team is told first.
    """
    adjust = parse_adjustment(flags.given())

    async def begin(connection: Connection) -> cmd.Outcome:
        found = await find_task(connection, task)
        keys = credentials_for([found.spec], os.environ)
        return await connection.call(
            cmd.Fork(task=found.id, turn=turn, credentials=keys, message=message, adjust=adjust)
        )

    return attendance.start(call, begin)
