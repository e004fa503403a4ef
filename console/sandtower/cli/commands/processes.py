"""The processes in a task's sandbox."""

from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.cli.table import show_table
from sandtower.core.readings import Process
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, format_size
from sandtower.protocol import commands as cmd

_HEADER = (">PID", ">PARENT", "STATE", ">TIME", ">MEM", "ROLE", "WAITS IN", "COMMAND")


async def processes(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List the processes in a task's sandbox."""
    found = await call.send(cmd.ListProcesses(task=task))
    if call.json:
        output.show_json([process.model_dump(mode="json") for process in found])
    elif found:
        show_table(_HEADER, map(_row, found))
    else:
        output.note("The task has no sandbox running.")


def _row(process: Process) -> tuple[str, ...]:
    return (
        str(process.pid),
        str(process.parent),
        process.state,
        format_duration(process.cpu_seconds),
        format_size(process.memory),
        process.role,
        process.waiting_in or "-",
        one_line(process.command),
    )


async def signal(
    task: TaskName,
    pid: Annotated[int, Parameter(name="PID", help="From `sandtower processes`.")],
    name: Annotated[
        str, Parameter(name="SIGNAL", help="Such as INT, KILL, STOP or CONT. The default is TERM.")
    ] = "TERM",
    /,
    *,
    call: Invocation = PLAIN,
) -> None:
    """Send a signal to one process in a task's sandbox."""
    name = name.upper().removeprefix("SIG")
    await call.send(cmd.Signal(task=task, pid=pid, signal=name))
    if call.json:
        output.show_json({"pid": pid, "signal": name})
    else:
        output.show(f"Sent {name} to process {pid}.")
