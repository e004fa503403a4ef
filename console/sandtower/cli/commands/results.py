"""Taking results away: a task's files, and reports."""

import asyncio
import contextlib
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import NO_FILTER, Filter, TaskName, find_tasks
from sandtower.cli.table import show_table
from sandtower.client.connection import Connection
from sandtower.client.files import TaskFiles
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.readings import FileInfo
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_size, plural
from sandtower.protocol.commands import ListTasks, Selection
from sandtower.reports.formats import Format, format_of

FilePath = Annotated[str, Parameter(name="PATH", help="From `sandtower files`.")]


async def files(
    *tasks: TaskName,
    to: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    paths: Annotated[list[str] | None, Parameter(name="--path", metavar="PATH")] = None,
    changed: bool = False,
    overwrite: bool = False,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> int:
    """List the files in tasks' workspaces, or copy them out.

    Args:
        to: Copy them into this folder: directly for one task, in a subfolder each for several.
        paths: Only this file or folder. Repeatable.
        changed: Only the files that the task made or changed.
        overwrite: Replace files that are already there.
    """
    selection = where.select(tasks)
    listed: list[tuple[Task, FileInfo]] = []
    problems = []
    async with await call.connect() as connection:
        found = await find_tasks(connection, selection)
        folders = _folders(found, to) if to else {}
        for task in found:
            _warn_of_lost_files(task)
            try:
                async with _files_of(connection, task, changed) as stored:
                    if to:
                        exported = await stored.export(folders[task.id], paths or (), overwrite)
                        output.warn(exported.warnings)
                        count = plural(len(exported.written), "file")
                        output.note(f"Saved {count} of {task.name} in {folders[task.id]}")
                    listed += [(task, file) for file in stored.listing_of(paths or ())]
            except SandtowerError as error:
                if len(found) == 1:
                    raise
                problems.append(f"{task.name}: {error}")
    if call.json:
        saved = {task: {"folder": str(folder)} for task, folder in folders.items()}
        rows = [{"task": t.id, **f.model_dump(), **saved.get(t.id, {})} for t, f in listed]
        output.show_json(rows)
    elif found and not to:
        _show_files(listed)
    return output.complain(problems)


@contextlib.asynccontextmanager
async def _files_of(connection: Connection, task: Task, changed: bool) -> AsyncIterator[TaskFiles]:
    if not changed:
        async with await TaskFiles.open(connection, task.id) as stored:
            yield stored
        return
    from sandtower.client.comparing import changed_files

    async with changed_files(connection, task.id) as (stored, warnings):
        output.warn(f"{task.name}: {warning}" for warning in warnings)
        yield stored


def _warn_of_lost_files(task: Task) -> None:
    output.warn([one_line(f"{task.name}: {text}", 1000) for text in task.file_warnings])


def _show_files(listed: Sequence[tuple[Task, FileInfo]]) -> None:
    if not listed:
        output.note("No files.")
        return
    rows = []
    for task, file in listed:
        size = format_size(file.size) if file.kind == "file" else file.kind
        rows.append((task.name, size, file.path.replace("\n", "\\n")))
    show_table(("TASK", ">SIZE", "PATH"), rows)


def _folders(tasks: Sequence[Task], to: Path) -> dict[str, Path]:
    """Subfolders are named after their tasks, with the id added where names collide."""
    if len(tasks) == 1:
        return {tasks[0].id: to}
    stems = {task.id: _stem(task) for task in tasks}
    uses = Counter(stem.casefold() for stem in stems.values())
    return {
        task: to / (stem if uses[stem.casefold()] == 1 else f"{stem}-{task}")
        for task, stem in stems.items()
    }


def _stem(task: Task) -> str:
    return re.sub(r"[^\w.-]+", "-", task.name)[:60].strip(".-") or task.id


async def export(
    *tasks: TaskName,
    to: Annotated[Path | None, Parameter(alias=["-o", "--output"], metavar="FILE")] = None,
    form: Annotated[Format | None, Parameter(name="--format", metavar="FORMAT")] = None,
    first_tries: bool = False,
    where: Filter = NO_FILTER,
    call: Invocation = PLAIN,
) -> None:
    """Write a report as an HTML page, Markdown, JSON or CSV.

    A report of a batch takes in its retries, and gives the latest result for each question.

    Args:
        to: The file to write, instead of stdout.
        form: By default the file's suffix decides. On stdout it is html, or md on a terminal.
        first_tries: Give the batch's own tasks, even those that were retried.
    """
    from sandtower.reports.gather import gather
    from sandtower.reports.render import render

    selection = where.select(tasks)
    if where.batch and not (tasks or first_tries):
        selection = selection.model_copy(update={"latest": True})
    chosen = _choose_format(form, to, as_json=call.json)
    async with await call.connect() as connection:
        found = await connection.call(ListTasks(select=selection))
        if not found:
            raise UsageError("No task matches, so there is nothing to report.", "unknown_task")
        is_whole_batch = selection == Selection(batch=where.batch, latest=True)
        batch = where.batch if is_whole_batch else None
        text = render(await gather(connection, call.home, found, chosen, batch), chosen)
    if to is None:
        output.show_document(text)
        return
    try:
        await asyncio.to_thread(to.write_bytes, text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write {to}: {error.strerror}. Choose another --to.") from error
    if call.json:
        output.show_json({"path": str(to), "format": chosen, "tasks": [t.id for t in found]})
    else:
        output.note(f"Wrote {plural(len(found), 'task')} to {to}")


def _choose_format(form: Format | None, to: Path | None, *, as_json: bool) -> Format:
    if to is not None:
        if chosen := form or format_of(to):
            return chosen
        raise UsageError(
            f"The name {to} does not tell the format. End it in .html, .md, .json or .csv, "
            "or add --format."
        )
    if as_json and form not in (None, "json"):
        raise UsageError(
            f"--json and --format {form} both want stdout. Add --to FILE, or drop one."
        )
    if as_json:
        return "json"
    return form or ("md" if sys.stdout.isatty() else "html")


async def cat(task: TaskName, path: FilePath, /, *, call: Invocation = PLAIN) -> None:
    """Print one of a task's files. Redirected, its bytes are unchanged."""
    async with await call.connect() as connection:
        (found,) = await find_tasks(connection, Selection(tasks=(task,)))
        _warn_of_lost_files(found)
        async with await TaskFiles.open(connection, found.id) as stored:
            data = await stored.read(path)
    if call.json:
        output.show_json({"path": path, "size": len(data), "text": _as_text(data, path)})
    elif sys.stdout.isatty():
        output.show_document(_as_text(data, path))
    else:
        sys.stdout.buffer.write(data)


def _as_text(data: bytes, path: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise UsageError(
            f"{one_line(path)} is not UTF-8 text. Redirect it to a file, without --json."
        ) from None
