"""What has been read from sandboxes: their use of resources, their traffic and their hardening."""

import asyncio
import contextlib
from collections.abc import Callable

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName, find_task
from sandtower.cli.table import show_fields, show_table, timestamp
from sandtower.client.connection import Connection
from sandtower.core.errors import SandtowerError
from sandtower.core.hosts import join_host
from sandtower.core.readings import Check, HostTraffic, Sample
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse, Vitals

_PULSE_SECONDS = 2.0
_FIGURES = (">CPU", ">MEM", ">PIDS", ">DISK")
_VERDICTS = {True: "ok", False: "FAIL", None: "n/a"}


async def top(*, call: Invocation = PLAIN) -> None:
    """Show what each working task uses against its limits, and which tasks are stuck."""
    async with await call.connect() as connection:
        vitals = await _read_vitals(connection)
        working = cmd.Selection(tasks=tuple(vitals))
        tasks = await connection.call(cmd.ListTasks(select=working)) if vitals else []
    if call.json:
        output.show_json(
            [
                {"task": task.id, "name": task.name, **vitals[task.id].model_dump(mode="json")}
                for task in tasks
            ]
        )
    elif tasks:
        rows = [_top_row(task, vitals[task.id]) for task in tasks]
        show_table(("ID", "NAME", "STATE", *_FIGURES, "STUCK"), rows)
    else:
        output.note("No task is working. `sandtower samples TASK` shows what an ended one used.")


def _top_row(task: Task, vitals: Vitals) -> tuple[str, ...]:
    box = task.spec.sandbox
    limits = (f"{box.cpus:.0%}", format_size(box.memory), box.pids, format_size(box.workspace))
    used = _figures(vitals.sample) if vitals.sample else ("-",) * len(limits)
    shares = [f"{figure}/{limit}" for figure, limit in zip(used, limits, strict=True)]
    return (task.id, task.name, task.state, *shares, vitals.stuck or "-")


async def samples(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List a task's use of CPU, memory, processes and disk over time, also after it has ended."""
    history = await call.send(cmd.GetSamples(task=task))
    if call.json:
        output.show_json([sample.model_dump(mode="json") for sample in history])
    elif history:
        rows = [
            (timestamp(sample.at), *_figures(sample), _or_dash(sample.throttled, _percent))
            for sample in history
        ]
        show_table(("AT", *_FIGURES, "THROTTLED"), rows)
    else:
        output.note("The task has no samples. They are taken while its sandbox runs.")


def _figures(sample: Sample) -> tuple[str, ...]:
    return (
        _percent(sample.cpu),
        format_size(sample.memory),
        _or_dash(sample.pids, str),
        _or_dash(sample.disk, format_size),
    )


def _percent(figure: float) -> str:
    return f"{figure:.0f}%"


def _or_dash(figure: float | None, describe: Callable[[float], str]) -> str:
    return "-" if figure is None else describe(figure)


async def hosts(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """List the hosts that a live task talks to, and those that a task was refused."""
    async with await call.connect() as connection:
        found = await find_task(connection, task)
        vitals = {} if found.ended else await _read_vitals(connection)
    traffic = vitals.get(found.id, Vitals()).traffic
    network = found.spec.network
    if call.json:
        refusal_fields = {"host", "port", "reason", "at"}
        output.show_json(
            {
                **network.model_dump(mode="json"),
                "traffic": [host.model_dump(mode="json") for host in traffic],
                "blocked": [host.model_dump(include=refusal_fields) for host in found.blocked],
            }
        )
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


def _traffic_row(host: HostTraffic) -> tuple[str, ...]:
    return (
        join_host(host.host, host.port),
        str(host.connections),
        format_size(host.received),
        format_size(host.sent),
        f"{format_size(host.receive_rate)}/s in, {format_size(host.send_rate)}/s out",
    )


async def _read_vitals(connection: Connection) -> dict[str, Vitals]:
    """Wait for the next pulse. None comes while no task holds a slot, so that is asked too."""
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
    async with await call.connect() as connection:
        found = await find_task(connection, task)
    if found.receipt is None:
        raise SandtowerError(f"{found.label} has had no sandbox, so it has no receipt.")
    if call.json:
        read_back = found.receipt.model_dump(mode="json")
        output.show_json({"container": found.container, **read_back, "alarms": found.alarms})
        return
    show_fields(
        [
            ("container", found.container),
            ("image", found.receipt.image),
            ("digest", found.receipt.digest),
            ("runtime", found.receipt.runtime),
            *(("alarm", one_line(alarm, 400)) for alarm in found.alarms),
        ]
    )
    output.show()
    show_table(("SETTING", "CHECK", "FOUND"), map(_check_row, found.receipt.checks))


def _check_row(check: Check) -> tuple[str, ...]:
    found = check.found if check.ok else f"{check.found} (asked for {check.expected})"
    return (check.setting, _VERDICTS[check.ok], one_line(found, 400))
