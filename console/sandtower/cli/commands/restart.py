"""Starting from a task that ran before: resume, retry and fork."""

import os
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.flags import NO_RESTART_FLAGS, RestartFlags
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName
from sandtower.cli.starting import NO_START_FLAGS, StartFlags
from sandtower.client.connection import Connection
from sandtower.client.credentials import credentials_to_revive
from sandtower.core.errors import SandtowerError
from sandtower.core.state import END_STATES, Task
from sandtower.protocol import commands as cmd
from sandtower.settings.resolve import credentials_for, parse_adjustment


def resume(
    *tasks: TaskName,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    where: Filter = NO_FILTER,
    flags: RestartFlags = NO_RESTART_FLAGS,
    start_flags: StartFlags = NO_START_FLAGS,
    call: Invocation = PLAIN,
) -> int:
    """Continue tasks from their last finished turn, in fresh sandboxes.

    Args:
        everything: Every interrupted task.
    """
    if everything:
        selection = where.select_all(tasks, "interrupted", ("interrupted",))
    else:
        selection = where.select(tasks, ("interrupted", "failed"))
    adjust = parse_adjustment(flags.given())

    async def begin(connection: Connection) -> cmd.Outcome:
        if not (found := await _choose(connection, selection, "resume")):
            return cmd.Outcome()
        if (credentials := credentials_to_revive(*found)) is None:
            raise SandtowerError("None of these tasks has ended, so there is nothing to resume.")
        command = cmd.Resume(select=selection, credentials=credentials, adjust=adjust)
        return await connection.call(command)

    return start_flags.start(call, begin)


def retry(
    *tasks: TaskName,
    where: Filter = NO_FILTER,
    flags: RestartFlags = NO_RESTART_FLAGS,
    start_flags: StartFlags = NO_START_FLAGS,
    call: Invocation = PLAIN,
) -> int:
    """Start new tasks from the same prompts and inputs."""
    selection = where.select(tasks, END_STATES)
    adjust = parse_adjustment(flags.given())

    async def begin(connection: Connection) -> cmd.Outcome:
        if not (found := await _choose(connection, selection, "retry")):
            return cmd.Outcome()
        if where.batch and not where.latest:
            await _warn_of_earlier_retries(connection, where.batch, found)
        credentials = credentials_for([task.spec for task in found], os.environ)
        command = cmd.Retry(select=selection, credentials=credentials, adjust=adjust)
        return await connection.call(command)

    return start_flags.start(call, begin)


async def _warn_of_earlier_retries(connection: Connection, batch: str, tasks: list[Task]) -> None:
    latest = await connection.call(cmd.ListTasks(select=cmd.Selection(batch=batch, latest=True)))
    if again := len({task.id for task in tasks} - {task.id for task in latest}):
        output.warn([f"{again:,} of these were retried before. --latest goes by their retries."])


async def _choose(connection: Connection, selection: cmd.Selection, verb: str) -> list[Task]:
    tasks = await connection.call(cmd.ListTasks(select=selection))
    if not tasks:
        output.note(f"There is no task to {verb}.")
    return tasks


def fork(
    task: TaskName,
    /,
    *,
    turn: Annotated[int, Parameter(metavar="N")],
    message: Annotated[str | None, Parameter(metavar="TEXT", allow_leading_hyphen=True)] = None,
    flags: RestartFlags = NO_RESTART_FLAGS,
    start_flags: StartFlags = NO_START_FLAGS,
    call: Invocation = PLAIN,
) -> int:
    """Branch a new task from a past turn, with that turn's files.

    Args:
        turn: The last turn to keep. 0 keeps only the prompt and the inputs.
        message: What the new task's team is told first.
    """
    adjust = parse_adjustment(flags.given())

    async def begin(connection: Connection) -> cmd.Outcome:
        found = await call.find_task(task)
        keys = credentials_for([found.spec], os.environ)
        return await connection.call(
            cmd.Fork(task=found.id, turn=turn, credentials=keys, message=message, adjust=adjust)
        )

    return start_flags.start(call, begin)
