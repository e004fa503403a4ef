"""The pictures that a task left in its workspace."""

import posixpath
import re

from sandtower.client.connection import Connection
from sandtower.client.files import TaskFiles
from sandtower.core.state import Task
from sandtower.core.units import MIB, plural
from sandtower.reports.report import Chart

_MOST_FOR_A_TASK = 24
_LARGEST = 8 * MIB
_BYTES_FOR_A_REPORT = 64 * MIB
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/svg+xml": rb".{0,4096}?<svg[\s>]",
}


class ChartCollector:
    """Collects the charts of one report, up to a size that a browser still opens."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._room = _BYTES_FOR_A_REPORT

    async def collect(self, task: Task, stored: TaskFiles) -> tuple[list[Chart], list[str]]:
        """The charts, and a line on any that did not fit."""
        files = (file for file in stored.listing if file.kind == "file")
        pictures = [file for file in files if file.path.lower().endswith(_SUFFIXES)]
        if not pictures:
            return [], []
        async with await TaskFiles.open(self._connection, task.id, "inputs") as at_start:
            given = set(at_start.digests.values())
        inputs = {posixpath.basename(path) for path in task.spec.inputs}
        # A fork starts with its parent's charts, which are not the user's own pictures.
        drawn = [
            file
            for file in pictures
            if file.path.partition("/")[0] not in inputs or stored.digests[file.path] not in given
        ]
        charts, fitting = [], 0
        for file in drawn:
            if fitting < _MOST_FOR_A_TASK and file.size <= min(_LARGEST, self._room):
                fitting += 1
                data = await stored.read(file.path)
                if media_type := _media_type(data):
                    self._room -= len(data)
                    charts.append(Chart(file.path, media_type, data))
        if fitting == len(drawn):
            return charts, []
        return charts, [f"{plural(len(drawn) - fitting, 'picture')} did not fit in this report."]


def _media_type(data: bytes) -> str | None:
    matching = (name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(matching, None)
