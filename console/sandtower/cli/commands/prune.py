"""Freeing the space that ended tasks take."""

from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import listing, output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName
from sandtower.core.units import format_size, parse_duration, parse_size, plural
from sandtower.protocol.commands import Prune, PrunePlan

_USUAL_AGE = "30d"


async def prune(
    *tasks: TaskName,
    older_than: Annotated[str | None, Parameter(metavar="DURATION")] = None,
    max_size: Annotated[str | None, Parameter(metavar="SIZE")] = None,
    audit: bool = False,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> None:
    """Delete ended tasks and their files. The audit trail is kept.

    Args:
        older_than: The tasks that ended at least this long ago. 30d, unless --max-size is given
            or tasks are chosen.
        max_size: The oldest tasks, until the rest fit in this much space.
        audit: Delete their audit entries too.
        dry_run: Only show what would go.
        yes: Delete without asking.
    """
    selection = where.select(tasks) if tasks or where.is_given else None
    if older_than is None and max_size is None and selection is None:
        older_than = _USUAL_AGE
    preview = Prune(
        select=selection,
        older_than=None if older_than is None else parse_duration(older_than),
        max_size=None if max_size is None else parse_size(max_size),
        audit=audit,
        dry_run=True,
    )
    plan = await call.send(preview)
    if plan.tasks and not call.json:
        listing.show_tasks(plan.tasks)
    removed = not dry_run and bool(plan.tasks or plan.audit_entries or plan.freed)
    if removed:
        if not yes:
            output.confirm(f"Delete {_summary(plan)}?", "--yes")
        confirmed = {"dry_run": False, "only": tuple(task.id for task in plan.tasks)}
        plan = await call.send(preview.model_copy(update=confirmed))
    output.warn(plan.warnings)
    listed = [task.public() for task in plan.tasks]
    verb = "Would delete" if dry_run else "Deleted"
    call.show(
        {**plan.model_dump(exclude={"tasks"}), "tasks": listed, "removed": removed},
        f"{verb} {_summary(plan)}. That leaves {format_size(plan.kept)} in use.",
    )


def _summary(plan: PrunePlan) -> str:
    entries = plural(plan.audit_entries, "audit entry", "audit entries")
    also = f" and {entries}" if plan.audit_entries else ""
    return f"{plural(len(plan.tasks), 'task')}{also} ({format_size(plan.freed)})"
