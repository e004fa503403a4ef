"""Seeing what tasks changed, and bringing that to the host."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName, find_tasks
from sandtower.cli.table import show_table
from sandtower.core.changes import (
    AttemptCell,
    FileChange,
    compare_attempts,
    describe_changes,
    mark_attempts,
)
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.protocol.commands import Selection

if TYPE_CHECKING:  # The commands import it as they run, since `--help` loads this module too.
    from sandtower.client.changes import TaskChanges

Ignored = Annotated[bool, Parameter(help="Include the files that git ignores.")]
WholeWorkspace = Annotated[
    bool, Parameter(help="Make paths relative to the workspace, not to the only input folder.")
]


async def diff(
    *tasks: TaskName,
    stat: bool = False,
    turn: Annotated[int | None, Parameter(metavar="N")] = None,
    ignored: Ignored = False,
    whole_workspace: WholeWorkspace = False,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> int:
    """Print a task's changes as a patch that `git apply` takes, or compare several tasks'.

    Args:
        stat: List the changed files instead.
        turn: Only what this turn did. 0 is the setup.
    """
    from sandtower.client.changes import TaskChanges

    selection = where.select(tasks)
    if turn is not None and turn < 0:
        raise UsageError("--turn takes a turn's number, which is 0 or more.")
    only_one = len(tasks) == 1 and where == NO_FILTER
    attempts, problems = [], []
    async with await call.connect() as connection:
        for task in await find_tasks(connection, selection):
            try:
                async with await TaskChanges.open(
                    connection, task, turn, ignored=ignored, whole_workspace=whole_workspace
                ) as changes:
                    if only_one:
                        await _show_changes(task, changes, stat=stat, as_json=call.json)
                        return 0
                    output.warn(f"{task.name}: {warning}" for warning in changes.warnings)
                    attempts.append((task, changes))
            except SandtowerError as error:
                if only_one:
                    raise
                problems.append(f"{task.name}: {error}")
    marks = mark_attempts([changes.files for _, changes in attempts])
    if call.json:
        rows = zip(attempts, marks, strict=True)
        output.show_json([{**_as_json(*attempt), "result": mark} for attempt, mark in rows])
    elif attempts:
        _show_attempts([(task, changes.files) for task, changes in attempts], marks)
    return output.complain(problems)


async def _show_changes(task: Task, changes: "TaskChanges", *, stat: bool, as_json: bool) -> None:
    output.warn([*changes.warnings, *([] if stat else changes.outside_warnings)])
    if as_json:
        patch = {} if stat else {"patch": await changes.patch(for_people=False)}
        output.show_json({**_as_json(task, changes), **patch})
    elif not changes.files:
        output.note("No changes.")
    elif stat:
        rows = [(file.kind, file.extent, _path(file.label)) for file in changes.files]
        show_table(("CHANGE", "EXTENT", "PATH"), rows)
        output.show(describe_changes(changes.files))
    elif sys.stdout.isatty():
        output.show(await changes.patch(), end="")
    else:
        exact = await changes.patch(for_people=False)
        sys.stdout.buffer.write(exact.encode(errors="surrogateescape"))


def _as_json(task: Task, changes: "TaskChanges") -> dict[str, object]:
    return {
        "task": task.id,
        "root": changes.root,
        "files": changes.files,
        "ignored": len(changes.ignored),
        "cached": len(changes.cached),
    }


def _show_attempts(attempts: Sequence[tuple[Task, list[FileChange]]], marks: Sequence[str]) -> None:
    rows = [
        (str(number), task.name, task.id, task.grade or "-", mark, describe_changes(files))
        for number, ((task, files), mark) in enumerate(zip(attempts, marks, strict=True), 1)
    ]
    show_table((">#", "TASK", "ID", "GRADE", "RESULT", "CHANGES"), rows)
    if by_path := compare_attempts([files for _, files in attempts]):
        output.show()
        header = [*(f"#{row[0]}" for row in rows), "PATH"]
        show_table(header, [[*map(_cell, cells), _path(path)] for path, cells in by_path.items()])
    output.note("The same letter means the same result: of whole tasks, or of the file in a row.")


def _cell(cell: AttemptCell | None) -> str:
    if cell is None:
        return "-"
    kind = "" if cell.change.kind == "changed" else cell.change.kind
    return " ".join(filter(None, (cell.mark, kind, cell.change.extent)))


async def apply(
    task: TaskName,
    /,
    *,
    to: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    branch: Annotated[str | None, Parameter(metavar="NAME")] = None,
    skip: Annotated[list[str] | None, Parameter(metavar="PATH")] = None,
    ignored: Ignored = False,
    whole_workspace: WholeWorkspace = False,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    call: Invocation = PLAIN,
) -> int:
    """Bring a task's changes to where its inputs came from. A conflict changes nothing.

    Args:
        to: Apply them in this folder, which stands for the one that `diff`'s paths start from.
        branch: Commit them to this new branch, and leave the working tree alone.
        skip: Leave out this file or folder. Repeatable.
        dry_run: Only show what would be done.
        yes: Do not ask first.
    """
    from sandtower.client.changes import TaskChanges

    if not dry_run:
        call.require_writable()
    async with await call.connect() as connection:
        (found,) = await find_tasks(connection, Selection(tasks=(task,)))
        async with await TaskChanges.open(
            connection, found, ignored=ignored, whole_workspace=whole_workspace
        ) as changes:
            plan = await changes.plan(to, branch, skip or ())
            goes_ahead = plan.changes_anything and not plan.conflicts and not dry_run
            say = output.note if call.json else output.show
            if plan.changes_anything and not plan.conflicts and not yes:
                say(await changes.preview(plan))
            for step in plan.steps:
                say(f"{step.action:<13}  {_path(step.path)}")
            output.warn(one_line(warning, 1000) for warning in plan.warnings)
            if goes_ahead and not yes:
                output.confirm(f"Apply to {plan.place}?", "--yes")
            problems = []
            if plan.conflicts:
                problems = [f"conflict in {_path(c.path)}: {c.reason}." for c in plan.conflicts]
                problems.append(plan.refusal)
            elif dry_run:
                output.note(f"Nothing was written. In {plan.place} it would be: {plan.counts}.")
            else:
                output.note(await changes.apply(plan))
    if call.json:
        output.show_json({"task": found.id, **plan.model_dump(), "applied": goes_ahead})
    return output.complain(problems)


def _path(path: str) -> str:
    return path.replace("\n", "\\n")
