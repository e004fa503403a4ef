"""Reading all that a report needs from the supervisor."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from sandtower.client.connection import Connection
from sandtower.client.files import TaskFiles
from sandtower.client.history import pages
from sandtower.client.whole import whole_tasks
from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import FileInfo
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.reports.charts import ChartCollector
from sandtower.reports.formats import Format
from sandtower.reports.redact import Redactor
from sandtower.reports.report import Chart, Report, TaskReport, report_steps
from sandtower.settings.home import Home


async def gather(
    connection: Connection,
    home: Home,
    tasks: list[Task],
    form: Format | None = None,
    batch: str | None = None,
) -> Report:
    """Reads only what that format shows, or with none what any does. The tasks may be summaries.

    `batch` names the batch whose latest results they are. Its figures by model are then read too,
    since they count the tries that retries have replaced.
    """
    collector = ChartCollector(connection) if form in ("html", None) else None
    reports = []
    for task in await whole_tasks(connection, tasks):
        redact = Redactor(task.spec, home)
        if form == "csv":
            reports.append(TaskReport(redact.model(task.model_copy(update={"receipt": None}))))
            continue
        events, blocks, audit, samples = await asyncio.gather(
            _events(connection, task) if form != "json" else _nothing(),
            _blocks(connection, task) if form in ("json", None) else _nothing(),
            connection.call(cmd.GetAudit(task=task.id)),
            connection.call(cmd.GetSamples(task=task.id)) if form in ("html", None) else _nothing(),
        )
        files, charts, gaps = await _workspace(connection, collector, task, events)
        reports.append(
            TaskReport(
                task=redact.model(task),
                blocks=[redact.model(block) for block in blocks],
                steps=report_steps(map(redact.model, events)),
                audit=[redact.model(entry) for entry in audit],
                samples=samples,
                files=[redact.model(file) for file in files],
                charts=[replace(chart, path=redact.known(chart.path)) for chart in charts],
                gaps=[redact.any_path(gap) for gap in gaps],
            )
        )
    summary = None
    if batch and tasks and form not in ("csv", "json"):
        summary = await connection.call(cmd.GetBatch(batch=batch))
        summary = Redactor(tasks[0].spec, home).model(summary)
    return Report(reports, time.time(), summary)


async def _nothing() -> list[Any]:
    return []


async def _blocks(connection: Connection, task: Task) -> list[Block]:
    return (await connection.call(cmd.GetBlocks(tasks=(task.id,))))[task.id]


async def _events(connection: Connection, task: Task) -> list[ev.Event]:
    return [event async for page in pages(connection, task.id) for event in page]


async def _workspace(
    connection: Connection, collector: ChartCollector | None, task: Task, events: list[ev.Event]
) -> tuple[list[FileInfo], list[Chart], list[str]]:
    try:
        async with await TaskFiles.open(connection, task.id, "checkpoint") as stored:
            charts, gaps = await collector.collect(task, stored, events) if collector else ([], [])
    except SandtowerError as error:
        return [], [], [f"Its files cannot be shown. {error}"]
    return [file for file in stored.listing if file.kind == "file"], charts, gaps
