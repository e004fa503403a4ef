"""How batches stand, and setting a group of their tasks going again."""

import shlex
import time
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.answers import show_scores
from sandtower.cli.commands.act import show_outcome
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName, find_tasks
from sandtower.cli.table import Row, show_fields, timestamp
from sandtower.core.batch_summary import BatchSummary, Group
from sandtower.core.batches import describe_batch, describe_counts
from sandtower.core.errors import UsageError
from sandtower.core.grades import gist
from sandtower.core.groups import group_tasks
from sandtower.core.setbacks import CAUSES
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration, plural
from sandtower.protocol import commands as cmd

BatchId = Annotated[str | None, Parameter(name="ID", help="A batch's id, or a prefix of it.")]

_NEWEST = 20
_NAMES_SHOWN = 5


async def batches(
    batch: BatchId = None,
    /,
    *,
    everything: Annotated[bool, Parameter(name=["--all", "-a"])] = False,
    call: Invocation = PLAIN,
) -> None:
    """List batches, or show one: its progress, cost and grades, and what went wrong.

    A batch is shown together with its retries.

    Args:
        everything: List every batch, and not only the newest 20.
    """
    if batch is None:
        found = await call.send(cmd.ListBatches(limit=None if everything else _NEWEST))
        header = ("ID", "FIRST TASK", ">AGE", ">COST", "STANDING")
        call.show_list(found, header, _row, "No batches. `sandtower run PROMPT` starts one.")
        return
    async with await call.connect() as connection:
        summary = await connection.call(cmd.GetBatch(batch=batch))
        if call.json:
            output.show_json(summary)
            return
        ids = tuple(task for group in summary.groups for task in group.tasks[:_NAMES_SHOWN])
        named = await find_tasks(connection, cmd.Selection(tasks=ids)) if ids else []
    _show_batch(summary, {task.id: task for task in named})


async def remedy(
    *tasks: TaskName,
    only: Annotated[str | None, Parameter(metavar="REMEDY")] = None,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> int:
    """Apply to each task the remedy for what went wrong in it, and set it going.

    Args:
        only: Apply just this remedy, as `batches` words it.
        dry_run: Only show the groups and their remedies.
        yes: Raise limits and open the network without asking.
    """
    from sandtower.client.credentials import credentials_to_revive

    if not dry_run:
        call.require_writable()
    # What has been retried is past remedy.
    selection = where.select(tasks).model_copy(update={"latest": bool(where.batch) and not tasks})
    async with await call.connect() as connection:
        found = {task.id: task for task in await find_tasks(connection, selection)}
        # A task's remedy is that of its first cause, which may not be the one that was asked for.
        groups = group_tasks(found.values())
        groups = [group for group in groups if not where.cause or group.kind in where.cause]
        if only is not None:
            groups = _with_remedy(groups, only)
        for group in groups:
            output.note(f"{group.headline}: {group.remedy or group.advice}")
        if dry_run:
            if call.json:
                output.show_json(groups)
            return 0
        if any(group.loosens for group in groups) and not yes:
            output.confirm("This raises limits or opens the network. Go ahead?", "--yes")
        done, problems = [], []
        for group in groups:
            if group.remedy is None:
                problems.append(f"No remedy can be applied where {group.headline}.")
                continue
            credentials = credentials_to_revive(*(found[task] for task in group.tasks))
            outcome = await connection.call(
                cmd.ApplyRemedy(tasks=group.tasks, remedy=group.remedy, credentials=credentials)
            )
            done += outcome.tasks
            problems += outcome.problems
    return show_outcome(call, cmd.Outcome(tasks=done, problems=problems), "Set going:")


def _with_remedy(groups: list[Group], remedy: str) -> list[Group]:
    if chosen := [group for group in groups if group.remedy == remedy]:
        return chosen
    known = "; ".join(group.remedy for group in groups if group.remedy) or "none"
    raise UsageError(f"No group has the remedy {one_line(remedy)!r}. These tasks have: {known}.")


def _row(batch: BatchSummary) -> Row:
    age = format_duration(time.time() - batch.created)
    return batch.id, batch.name, age, format_cost(batch.cost), describe_batch(batch)


def _show_batch(batch: BatchSummary, tasks: dict[str, Task]) -> None:
    retries = plural(batch.retries, "retry", "retries")
    show_fields(
        {
            "batch": f"{batch.id}, with {retries}" if batch.retries else batch.id,
            "created": timestamp(batch.created),
            "progress": batch.describe_progress(),
            "states": describe_counts(batch.states.items()),
            "grades": describe_counts(batch.grades.items()),
            "causes": describe_counts(batch.causes.items()),
            "models": describe_counts((score.model, score.tasks) for score in batch.models),
            "spent": f"tokens {format_count(batch.tokens)}, cost {format_cost(batch.cost)}",
        }.items()
    )
    if len(batch.models) > 1 or any(score.judged for score in batch.models):
        show_scores(batch.models)
    for group in batch.groups:
        output.show(f"\n{one_line(group.headline)}")
        for task in group.tasks[:_NAMES_SHOWN]:
            output.show(f"  {_describe_member(tasks[task])}")
        if (more := len(group.tasks) - _NAMES_SHOWN) > 0:
            output.show(f"  and {more:,} more")
        output.show(f"  {_way_on(batch, group)}")


def _describe_member(task: Task) -> str:
    line = f"{task.id}  {one_line(task.name)}  {one_line(gist(task) or task.error or '', 60)}"
    if task.graded and task.graded.reason:
        line += f"  ({one_line(task.graded.reason, 80)})"
    return line.rstrip()


def _way_on(batch: BatchSummary, group: Group) -> str:
    chosen = f"--batch {batch.id}"
    graded = f"{chosen} --latest --cause none --grade"
    if group.kind == "wrong":
        return f"To try another model: sandtower retry {graded} failed --model NAME"
    if group.kind == "unchecked":
        return f"To check again: sandtower check {graded} error"
    if group.remedy is None:
        return group.advice
    is_only_one = sum(other.kind == group.kind for other in batch.groups) == 1
    if is_only_one and group.kind in CAUSES:
        return f"To {group.remedy}: sandtower remedy {chosen} --cause {group.kind}"
    return f"To {group.remedy}: sandtower remedy {chosen} --only {shlex.quote(group.remedy)}"
