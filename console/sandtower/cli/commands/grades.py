"""Judging tasks that have ended."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sandtower.cli import listing, output
from sandtower.cli.commands.act import show_outcome
from sandtower.cli.flags import NO_GRADING_FLAGS, GradingFlags
from sandtower.cli.holdups import send_for_sandbox
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName
from sandtower.cli.table import show_table
from sandtower.protocol import commands as cmd
from sandtower.settings.resolve import parse_grading

OwnGrade = Annotated[
    Literal["passed", "failed", "none"], Parameter(name="--as", metavar="G", help="The grade.")
]


async def check(
    *tasks: TaskName,
    flags: GradingFlags = NO_GRADING_FLAGS,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> int:
    """Grade ended tasks again, by their own check or by a new one. Exits with 1 unless all pass."""
    grading = parse_grading(call.home, Path.cwd(), flags.given())
    outcome = await send_for_sandbox(
        call, cmd.CheckTasks(select=where.select(tasks), grading=grading)
    )
    output.warn(outcome.warnings)
    if call.json:
        output.show_json([task.public() for task in outcome.tasks])
    elif outcome.tasks:
        rows = [(task.id, task.name, listing.describe_grade(task) or "") for task in outcome.tasks]
        show_table(("ID", "NAME", "GRADE"), rows)
    elif not outcome.problems:
        output.note("There was nothing to check.")
    all_passed = all(task.grade == "passed" for task in outcome.tasks)
    return output.complain(outcome.problems) or int(not all_passed)


async def grade(
    *tasks: TaskName,
    verdict: OwnGrade,
    reason: Annotated[str, Parameter(metavar="TEXT")] = "",
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> int:
    """Give ended tasks a grade of your own, in place of any other.

    Args:
        reason: Kept with the grade.
    """
    own = None if verdict == "none" else verdict
    outcome = await call.send(cmd.SetGrade(select=where.select(tasks), grade=own, reason=reason))
    return show_outcome(call, outcome, f"Graded {own}:" if own else "Took the grade from")


async def dismiss(
    *tasks: TaskName, undo: bool = False, where: Filter = NO_FILTER, call: Invocation = PLAIN
) -> int:
    """Take ended tasks out of the console's list and out of their groups. Nothing is deleted.

    Args:
        undo: Bring them back.
    """
    outcome = await call.send(cmd.Dismiss(select=where.select(tasks), dismissed=not undo))
    return show_outcome(call, outcome, "Brought back" if undo else "Dismissed")
