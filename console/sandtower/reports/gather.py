"""Reading all that a report needs from the supervisor and the store."""

import asyncio
import time
from dataclasses import replace

from sandtower.client.connection import Connection
from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import FileInfo
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.reports.charts import Gallery
from sandtower.reports.redact import Redactor
from sandtower.reports.report import Chart, Report, TaskReport
from sandtower.reports.transcript import tell
from sandtower.settings.home import Home
from sandtower.workspace.store import Store

_PAGE = 200


async def gather(connection: Connection, home: Home, tasks: list[Task]) -> Report:
    store = Store(home.store)
    gallery = Gallery(store)
    reports = []
    for task in tasks:
        events, blocks, audit, samples, (files, charts, gaps) = await asyncio.gather(
            _events(connection, task),
            connection.call(cmd.GetBlocks(tasks=(task.id,))),
            connection.call(cmd.GetAudit(task=task.id)),
            connection.call(cmd.GetSamples(task=task.id)),
            asyncio.to_thread(_workspace, store, gallery, task),
        )
        redact = Redactor(task.spec, home)
        reports.append(
            TaskReport(
                task=redact.model(task),
                blocks=[redact.model(block) for block in blocks.get(task.id, ())],
                steps=list(tell(map(redact.model, events))),
                audit=[redact.model(entry) for entry in audit],
                samples=samples,
                files=[redact.model(file) for file in files],
                charts=[replace(chart, path=redact.known(chart.path)) for chart in charts],
                gaps=[redact.any_path(gap) for gap in gaps],
            )
        )
    return Report(reports, time.time())


async def _events(connection: Connection, task: Task) -> list[ev.Event]:
    events: list[ev.Event] = []
    while page := await connection.call(
        cmd.GetEvents(task=task.id, after=events[-1].seq if events else 0, limit=_PAGE)
    ):
        events += page
    return events


def _workspace(
    store: Store, gallery: Gallery, task: Task
) -> tuple[list[FileInfo], list[Chart], list[str]]:
    try:
        files = [file for file in store.files(task.snapshot) if file.kind == "file"]
        return files, *gallery.collect(task, files)
    except SandtowerError as error:
        return [], [], [f"Its files cannot be shown. {error}"]
