"""Looking into sandboxes: their use of resources, traffic, hardening and processes."""

import asyncio
import contextlib
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.cli.table import VERDICTS, Row, or_dash, show_fields, show_table, timestamp
from sandtower.core.errors import SandtowerError
from sandtower.core.hosts import join_host
from sandtower.core.readings import SHARED_SESSION, WEAKER, Check, HostTraffic, Process, Sample
from sandtower.core.signals import signal_name
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, format_percent, format_size
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse, Vitals

ProcessId = Annotated[int, Parameter(name="PID", help="From `sandtower processes`.")]
SignalName = Annotated[
    str, Parameter(name="SIGNAL", help="Such as INT, KILL, STOP or CONT. The default is TERM.")
]

_PULSE_SECONDS = 2.0
_FIGURES = (">CPU", ">MEM", ">PIDS", ">DISK")


async def top(*, call: Invocation = PLAIN) -> None:
    """Show what each working task uses against its limits, and which tasks are stuck."""
    vitals = await _read_vitals(call)
    working = cmd.Selection(tasks=tuple(vitals))
    tasks = await call.send(cmd.ListTasks(select=working)) if vitals else []
    if call.json:
        output.show_json([{"task": t.id, "name": t.name, **dict(vitals[t.id])} for t in tasks])
    elif tasks:
        rows = [_top_row(task, vitals[task.id]) for task in tasks]
        show_table(("ID", "NAME", "STATE", *_FIGURES, "STUCK"), rows)
    else:
        output.note("No task is working. `sandtower samples TASK` shows what an ended one used.")


def _top_row(task: Task, vitals: Vitals) -> Row:
    box = task.spec.sandbox
    limits = (f"{box.cpus:.0%}", format_size(box.memory), box.pids, format_size(box.workspace))
    used = _figures(vitals.sample) if vitals.sample else ("-",) * len(limits)
    shares = [f"{figure}/{limit}" for figure, limit in zip(used, limits, strict=True)]
    return (task.id, task.name, vitals.delay or task.state, *shares, vitals.stuck or "-")


async def samples(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List a task's use of CPU, memory, processes and disk over time, also after it has ended."""
    history = await call.send(cmd.GetSamples(task=task))
    if_empty = "The task has no samples. They are taken while its sandbox runs."
    call.show_list(history, ("AT", *_FIGURES, "THROTTLED"), _sample_row, if_empty)


def _sample_row(sample: Sample) -> Row:
    return (timestamp(sample.at), *_figures(sample), or_dash(sample.throttled, format_percent))


def _figures(sample: Sample) -> Row:
    return (
        format_percent(sample.cpu),
        format_size(sample.memory),
        or_dash(sample.pids, str),
        or_dash(sample.disk, format_size),
    )


async def hosts(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List the hosts that a live task talks to, and those that a task was refused."""
    found = await call.find_task(task)
    vitals = {} if found.ended else await _read_vitals(call)
    traffic = vitals.get(found.id, Vitals()).traffic
    network = found.spec.network
    if call.json:
        blocked = [h.model_dump(include={"host", "port", "reason", "at"}) for h in found.blocked]
        output.show_json({**dict(network), "traffic": traffic, "blocked": blocked})
        return
    show_fields([("network", network.mode), ("listed", ", ".join(network.allow))])
    if traffic:
        output.show()
        show_table(("HOST", ">OPEN", ">IN", ">OUT", "RATE"), map(_traffic_row, traffic))
    if found.blocked:
        output.show()
        rows = [
            (join_host(host.host, host.port), timestamp(host.at), one_line(host.reason, 400))
            for host in found.blocked
        ]
        show_table(("BLOCKED", "AT", "REASON"), rows)


def _traffic_row(host: HostTraffic) -> Row:
    return (
        join_host(host.host, host.port),
        str(host.connections),
        format_size(host.received),
        format_size(host.sent),
        f"{format_size(host.receive_rate)}/s in, {format_size(host.send_rate)}/s out",
    )


async def _read_vitals(call: Invocation) -> dict[str, Vitals]:
    """Wait for the next pulse. None comes while no task holds a slot, so that is asked too."""
    async with await call.connect() as connection:
        await connection.call(cmd.Attach())
        while (await connection.call(cmd.GetStatus())).busy:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PULSE_SECONDS):
                    async for push in connection.pushes():
                        if isinstance(push, Pulse):
                            return push.vitals
    return {}


async def receipt(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """Show the hardening of a task's sandbox, as it was last read back."""
    found = await call.find_task(task)
    if found.receipt is None:
        raise SandtowerError(f"{found.label} has had no sandbox, so it has no receipt.")
    if call.json:
        read_back = dict(found.receipt)
        output.show_json({"container": found.container, **read_back, "alarms": found.alarms})
        return
    show_fields(
        [
            ("container", found.container),
            ("node", one_line(found.receipt.node)),
            ("image", found.receipt.image),
            ("digest", found.receipt.digest),
            ("runtime", found.receipt.runtime),
            *([("kernel", SHARED_SESSION)] if found.receipt.kernel else []),
            *(("alarm", one_line(alarm, 400)) for alarm in found.alarms),
        ]
    )
    output.show()
    show_table(("SETTING", "CHECK", "FOUND"), map(_check_row, found.receipt.checks))
    if found.receipt.weaker:
        output.show(f"\n{WEAKER}:")
        for sentence in found.receipt.weaker:
            output.show(f"  - {one_line(sentence, 1000)}")


def _check_row(check: Check) -> Row:
    found = check.found if check.ok else f"{check.found} (asked for {check.expected})"
    return (check.setting, VERDICTS[check.ok], one_line(found, 400))


async def processes(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List the processes in a task's sandbox."""
    found = await call.send(cmd.ListProcesses(task=task))
    header = (">PID", ">PARENT", "STATE", ">TIME", ">MEM", "ROLE", "WAITS IN", "COMMAND")
    call.show_list(found, header, _process_row, "The task has no sandbox running.")


def _process_row(process: Process) -> Row:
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
    task: TaskName, pid: ProcessId, name: SignalName = "TERM", /, *, call: Invocation = PLAIN
) -> None:
    """Send a signal to one process in a task's sandbox."""
    name = signal_name(name)
    await call.send(cmd.Signal(task=task, pid=pid, signal=name))
    call.show({"pid": pid, "signal": name}, f"Sent {name} to process {pid}.")
