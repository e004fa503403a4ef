"""What the operator can do with ended tasks: grade, check, dismiss and prune them."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from sandtower.core.batches import count_grades, describe_counts
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.settings.resolve import parse_grading
from sandtower.ui.dialogs.dialog import LineField
from sandtower.ui.draw.line import Span
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.operations import listed, name_of, report, selection


async def grade(
    ui: FlowContext, chosen: list[Task], to: Literal["passed", "failed"] | None
) -> None:
    tasks = _ended(chosen, "grade")
    if len(tasks) > 1:
        name = name_of(tasks)
        question = f"Grade {name} as {to}?" if to else f"Take away the grades of {name}?"
        if not await ui.confirm(question, ["Their grades are replaced.", "", listed(tasks)], "yes"):
            return
    graded = await ui.link.call(cmd.SetGrade(select=selection(tasks), grade=to))
    if to:
        report(ui, "Graded", graded, f" as {to}.")
    else:
        report(ui, "Took away the grade of", graded)


async def check(ui: FlowContext, chosen: list[Task]) -> bool:
    """The form closes at once, since the checks may take minutes. False if it is cancelled."""
    tasks = _ended(chosen, "check")

    async def start(values: dict[str, str]) -> str:
        if not values and not any(task.spec.grading.is_given for task in tasks):
            raise UsageError("Fill in a command to run, or the answer to expect.")
        grading = await asyncio.to_thread(parse_grading, ui.state.home, Path.cwd(), values)
        ui.state.spawn(
            partial(_run_checks, ui, cmd.CheckTasks(select=selection(tasks), grading=grading))
        )
        return f"Checking {name_of(tasks)}…"

    def field(values: set[str | None], example: str) -> LineField:
        if len(values) > 1:
            return LineField(hint="now each task's own")
        now = values.pop()
        return LineField(hint=f"now {one_line(now, 50)}" if now else example)

    gradings = [task.spec.grading for task in tasks]
    inputs = {", ".join(Path(path).name for path in one.check_inputs) or None for one in gradings}
    fields = {
        "check": field(
            {one.check for one in gradings}, "a command that exits with 0 if it is right"
        ),
        "check_input": field(inputs, "paths for the check alone, separated by commas"),
        "expected": field(
            {one.expected for one in gradings}, "words or a number in a right answer"
        ),
    }
    preface = [[Span("The check runs in a fresh sandbox. An empty field keeps its value.", "dim")]]
    return await ui.form(f"Check {name_of(tasks)}", fields, start, "check", preface)


async def _run_checks(ui: FlowContext, command: cmd.CheckTasks) -> None:
    checked = await ui.link.call(command)
    grades = describe_counts(count_grades(checked.tasks).items())
    report(ui, "Checked", checked, f": {grades}." if grades else ".")


async def dismiss(ui: FlowContext, chosen: list[Task]) -> None:
    """If all of them have been dismissed, they are brought back."""
    tasks = _ended(chosen, "dismiss")
    if standing := [task for task in tasks if not task.dismissed]:
        done = await ui.link.call(cmd.Dismiss(select=selection(standing)))
        key = ui.state.keymap.key
        way_back = (
            f". To undo that, press {key('dismiss_tasks')} in the fleet view ({key('fleet')})."
        )
        report(ui, "Dismissed", done, way_back)
    else:
        done = await ui.link.call(cmd.Dismiss(select=selection(tasks), dismissed=False))
        report(ui, "Brought back", done)


async def prune(ui: FlowContext, chosen: list[Task]) -> None:
    await prune_selected(ui, selection(chosen), name_of(_ended(chosen, "prune")), chosen)


async def prune_selected(
    ui: FlowContext, select: cmd.Selection, name: str, about: Sequence[Task] = ()
) -> cmd.PrunePlan | None:
    """Only what the confirmation lists is deleted. Returns that plan, if it was carried out."""
    plan = await ui.link.call(cmd.Prune(select=select, dry_run=True))
    warnings = [ui.link.explain(warning, about) for warning in plan.warnings[:5]]
    if not plan.tasks:
        raise SandtowerError(" ".join(warnings[:2]) or f"Nothing to prune in {name}.")
    effect = (
        f"Transcripts and files are deleted for good, which frees {format_size(plan.freed)}. "
        "The audit trail is kept."
    )
    parts = [effect, *warnings, "", listed(plan.tasks)]
    if not await ui.confirm(f"Prune {name_of(plan.tasks)}?", parts, "prune"):
        return None
    ui.tell(f"Pruning {name_of(plan.tasks)}…", "dim")
    done = await ui.link.call(cmd.Prune(only=tuple(task.id for task in plan.tasks)))
    report(ui, "Pruned", cmd.Outcome(tasks=done.tasks, warnings=done.warnings))
    return plan


def _ended(chosen: list[Task], verb: str) -> list[Task]:
    if tasks := [task for task in chosen if task.ended]:
        return tasks
    raise SandtowerError(f"Nothing to {verb} yet: wait for the end of {name_of(chosen)}.")
