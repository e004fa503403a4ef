"""Looking at tasks."""

from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import listing, output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.progress import Progress
from sandtower.cli.selection import NO_FILTER, Filter, TaskName, find_tasks
from sandtower.cli.table import show_fields, timestamp
from sandtower.core.blocks import Block
from sandtower.core.errors import SandtowerError
from sandtower.core.outside import NOT_COUNTED, facts_of_driver
from sandtower.core.state import LIVE_STATES, Task
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration, format_size, plural
from sandtower.protocol import commands as cmd


async def ps(
    *,
    everything: Annotated[bool, Parameter(name=["--all", "-a"])] = False,
    search: Annotated[str, Parameter(metavar="TEXT")] = "",
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> None:
    """List the live and the interrupted tasks.

    Args:
        everything: List ended tasks too, as --search and the flags that choose tasks also do.
        search: The tasks with this text in their name, prompt, answer, replies or output.
    """
    only_current = not (everything or search or where.is_given)
    selection = where.narrow(states=(*LIVE_STATES, "interrupted") if only_current else ())
    tasks = await call.send(cmd.ListTasks(select=selection, search=search))
    if only_current:
        tasks = [task for task in tasks if not task.dismissed]
    if call.json:
        output.show_json([task.public() for task in tasks])
    elif tasks:
        listing.show_tasks(tasks)
    elif only_current:
        output.note("No live tasks. `sandtower ps --all` lists the ended ones.")
    else:
        output.note("No tasks found. `sandtower run PROMPT` starts one.")


async def show(task: TaskName, /, *, call: Invocation = PLAIN) -> None:
    """Show a task: its state, its blocks and its answer."""
    found = await call.find_task(task)
    blocks = (await call.send(cmd.GetBlocks(tasks=(found.id,))))[found.id]
    if call.json:
        output.show_json(found.public(blocks))
    else:
        _show_task(found, blocks)


def _show_task(task: Task, blocks: list[Block]) -> None:
    spec, peaks = task.spec, task.peaks
    sandbox = spec.sandbox
    used = f"tokens {format_count(task.tokens)}, cost {format_cost(task.cost)}"
    show_fields(
        {
            "task": task.label,
            "batch": task.batch,
            "parent": task.parent,
            "state": f"{task.state} ({task.detail})" if task.detail else task.state,
            "created": timestamp(task.created),
            "question": task.question.text if task.question else None,
            **facts_of_driver(task),
            "spent": f"{plural(task.turns, 'turn')}, {format_duration(task.worked)}, "
            + (f"tokens and cost {NOT_COUNTED}" if spec.outside else used),
            "context window": str(task.window) if task.window else None,
            "container": task.container,
            "node": task.node and one_line(task.node),
            "peaks": f"cpu {peaks.cpu:.0f}% of {sandbox.cpus:.0%}, "
            f"memory {format_size(peaks.memory)} of {format_size(sandbox.memory)}, "
            f"pids {peaks.pids} of {sandbox.pids}, "
            f"disk {format_size(peaks.disk)} of {format_size(sandbox.workspace)}",
            "network": " ".join([spec.network.mode, *spec.network.allow]),
            "mounts": ", ".join(m.target + (":rw" if m.writable else "") for m in sandbox.mounts),
            "env": ", ".join(sandbox.env),
            "runtime": sandbox.runtime,
            "gpus": sandbox.gpus,
            "grant": task.grant and f"the rest of this {task.grant} is approved",
            "alarms": "\n".join(task.alarms),
            "mended": task.mended.text if task.mended else None,
            "prompt": spec.prompt,
            "notes": spec.notes,
            "answer": task.answer,
            "expected": spec.grading.expected,
            "expected regex": spec.grading.expected_regex,
            "check": spec.grading.check,
            "check inputs": listing.describe_check_inputs(spec),
            "grade": listing.describe_grade(task),
            "causes": ", ".join(task.causes),
            "error": task.error and f"{task.error} ({task.error_code})",
        }.items()
    )
    for number, block in enumerate(blocks, 1):
        output.show(f"\nBlock {number}, {block.language}\n{output.quoted(block.code)}")
        output.show(f"Outcome: {block.outcome}\n{output.quoted(block.output)}")


async def wait(*tasks: TaskName, where: Filter = NO_FILTER, call: Invocation = PLAIN) -> int:
    """Wait for tasks to end. Exits with 1 unless all are done, with no grade but passed."""
    selection = where.select(tasks)
    async with await call.connect() as connection:
        found = await find_tasks(connection, selection)
        return await Progress(connection, found).finish(as_json=call.json)


async def why(task: TaskName, /, *, fix: bool = False, call: Invocation = PLAIN) -> None:
    """Say why a task is stuck or went wrong, and what would get it moving.

    Args:
        fix: Apply the remedy. This never approves anything.
    """
    if fix:
        call.require_writable()
    diagnosis = await call.send(cmd.Why(task=task))
    fields = diagnosis.model_dump(mode="json", exclude={"remedy_parts"})
    call.show(fields, listing.describe_diagnosis(diagnosis))
    if not fix:
        return
    if diagnosis.fix is None or diagnosis.fix.action == "review":
        raise SandtowerError("There is no remedy here that --fix can apply.")
    from sandtower.client.credentials import credentials_to_revive

    found = await call.find_task(task)
    credentials = credentials_to_revive(found)
    await call.send(cmd.ApplyFix(task=found.id, fix=diagnosis.fix, credentials=credentials))
    output.note(f"Applied: {diagnosis.fix.label}.")
