"""Comparing the changes of attempts, and bringing one task's changes to this machine."""

import asyncio
import contextlib

from sandtower.core.changes import ApplyPlan, FileChange, describe_changes
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.choice import NO, YES, ChoiceField
from sandtower.ui.dialogs.dialog import LineField
from sandtower.ui.dialogs.form import FormField
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.patch import plan_lines
from sandtower.ui.draw.rows import Listing, Row, Section
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.files import host_path
from sandtower.ui.flows.operations import name_of
from sandtower.ui.state.batch import batch_to_show
from sandtower.ui.state.changes import open_changes
from sandtower.ui.widgets.messages import MOST_SIDE_BY_SIDE, GoTo

_STEPS_IN_THE_FORM = 6


async def compare(ui: FlowContext, task: Task, marked: list[Task]) -> None:
    """Show the marked tasks side by side, or else the attempts at this task's question."""
    tasks = marked or await _attempts_like(ui, task)
    shown = tasks[:MOST_SIDE_BY_SIDE]
    if len(shown) < len(tasks):
        ui.tell(f"These are {len(shown)} of {len(tasks):,}. Mark tasks in a table to choose them.")
    ui.link.adopt(shown)
    ui.app.post_message(GoTo("compare", [one.id for one in shown]))


async def _attempts_like(ui: FlowContext, task: Task) -> list[Task]:
    """If they are too many to show, this one comes first, and then those that passed."""
    if (trial := task.spec.trial) is None:
        raise SandtowerError(
            f"{name_of([task])} has no other attempts. Mark the tasks to compare in the fleet "
            f"view ({ui.state.keymap.key('fleet')}), or run a task with --attempts."
        )
    batch = await batch_to_show(ui.link, task.batch, task.original_batch)
    tasks = await ui.link.call(cmd.ListTasks(select=cmd.Selection(batch=batch, latest=True)))
    attempts = [
        one for one in tasks if one.spec.trial and one.spec.trial.question == trial.question
    ]
    if len(attempts) > MOST_SIDE_BY_SIDE:
        attempts.sort(key=lambda one: (one.id != task.id, one.grade != "passed"))
    return attempts or [task]


async def apply_changes(ui: FlowContext, task: Task) -> None:
    """Show the plan for the inputs' own place, let the operator choose another, and confirm."""
    in_use = asyncio.Lock()  # The form may be closed while an apply is under way.

    async def submit(values: dict[str, str]) -> str | None:
        ignored, whole = (values.get(key) == YES for key in ("ignored", "whole_workspace"))
        async with in_use, contextlib.AsyncExitStack() as held:
            chosen = changes
            if ignored or whole:
                wider = await open_changes(ui.link, task, ignored=ignored, whole_workspace=whole)
                chosen = await held.enter_async_context(wider)
            folder = host_path(values["folder"]) if "folder" in values else None
            skip = _skipped(values.get("skip", ""), chosen.files)
            plan = await chosen.plan(folder, values.get("branch"), skip)
            if plan.conflicts:
                await _show_conflicts(ui, plan)
                return None
            if plan.changes_anything and not await _confirm(ui, task, plan):
                return None
            return await chosen.apply(plan)

    async with await open_changes(ui.link, task) as changes:
        if not (changes.files or changes.ignored):
            raise SandtowerError(f"{name_of([task])} has changed no files.")
        preface = [[*look.status(task, None), Span(f"  {describe_changes(changes.files)}")], []]
        try:
            preface += _outline(await changes.plan())
            home = "where the inputs came from, if left empty"
        except UsageError:
            preface.append([Span("These files have no place among the inputs. Name a folder.")])
            home = "where to put them"
        except SandtowerError as error:
            preface.append([Span(one_line(str(error), 300), "bad")])
            home = "another folder"
        # Warnings name the flags of `apply`, so the hints do too.
        fields: dict[str, FormField] = {
            "folder": LineField(hint=f"{home} (--to)"),
            "branch": LineField(hint="a new one to commit to, which leaves your files alone"),
            "skip": LineField(hint="paths to leave out, separated by commas (--skip)"),
            "ignored": ChoiceField((YES, NO), "no · take the files that git ignores (--ignored)"),
            "whole_workspace": ChoiceField(
                (YES, NO), "no · the folder stands for /workspace (--whole-workspace)"
            ),
        }
        await ui.form(f"Apply {name_of([task])}", fields, submit, "review", preface)
        await in_use.acquire()


def _skipped(typed: str, files: list[FileChange]) -> list[str]:
    """One name may itself hold a comma, so the text is split only if no changed file has it."""
    if typed and any(f"/{typed}/" in f"/{file.path}/" for file in files):
        return [typed]
    return [path for part in typed.split(",") if (path := part.strip())]


def _outline(plan: ApplyPlan) -> list[Line]:
    lines = plan_lines(plan)
    effect = f"{plural(len(lines), 'conflict')}" if plan.conflicts else plan.counts
    shown = [[Span("  "), *line] for line in lines[:_STEPS_IN_THE_FORM]]
    if more := len(lines) - len(shown):
        shown.append([Span(f"  and {more:,} more", "dim")])
    return [[Span(effect, "bold"), Span(f" in {plan.target}")], *shown]


def _rows(plan: ApplyPlan) -> list[Row]:
    return [Row(line, [Span("  ")]) for line in plan_lines(plan)]


async def _confirm(ui: FlowContext, task: Task, plan: ApplyPlan) -> bool:
    warnings = [Listing(text, "warn", words=True) for text in plan.warnings]
    parts: list[str | Section] = [f"To {plan.place}: {plan.counts}.", *warnings, "", _rows(plan)]
    return await ui.confirm(f"Apply {name_of([task])}?", parts, "apply")


async def _show_conflicts(ui: FlowContext, plan: ApplyPlan) -> None:
    said = f"Nothing was changed in {plan.place}. These files are in the way:"
    advice = "Settle each in your own files, or skip it, or choose another folder or a branch."
    sections: list[Section] = [[Row()], Listing(said, words=True), [Row(), *_rows(plan), Row()]]
    heading = plural(len(plan.conflicts), "conflict")
    await ui.show(heading, [*sections, Listing(advice, words=True), [Row()]], 84)
