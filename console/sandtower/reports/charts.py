"""The pictures that a task drew."""

import posixpath
import re
from collections.abc import Iterable

from sandtower.client.connection import Connection, Disconnected
from sandtower.client.files import TaskFiles
from sandtower.client.pictures import read_as_png, read_picture
from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import Picture, is_picture_name, natural_order
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import MIB, plural
from sandtower.reports.report import Chart
from sandtower.workspace.clutter import clutter_among

_MOST_FOR_A_TASK = 24
_LARGEST = 8 * MIB
_LONGEST_SIDE = 1600
_BYTES_FOR_A_REPORT = 64 * MIB
_SVG = re.compile(rb".{0,4096}?<svg[\s>]", re.DOTALL)


class ChartCollector:
    """Collects the charts of one report, up to a size that a browser still opens."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._room = _BYTES_FOR_A_REPORT

    async def collect(
        self, task: Task, stored: TaskFiles, events: Iterable[ev.Event]
    ) -> tuple[list[Chart], list[str]]:
        """The charts in its last files and then their earlier versions, and what is left out."""
        last = await self._last_pictures(task, stored)
        earlier = {
            picture.blob: (picture, event.turn)
            for event in events
            if isinstance(event, ev.Checkpointed)
            for picture in event.pictures
        }
        for picture in last:
            earlier.pop(picture.blob, None)
        drawn: list[tuple[Picture, int | None]] = [(picture, None) for picture in last]
        drawn += earlier.values()
        charts, gaps = [], []
        for picture, turn in drawn[:_MOST_FOR_A_TASK]:
            if not self._room:
                break
            try:
                media_type, data = await self._read(picture)
            except Disconnected:
                raise
            except SandtowerError as error:
                gaps.append(f"{one_line(picture.path)} is left out. {error}")
                continue
            if len(data) > self._room:
                self._room = 0  # so that no more are decoded in vain
            elif len(data) <= _LARGEST:
                self._room -= len(data)
                charts.append(Chart(picture.path, media_type, data, turn))
        if unfit := len(drawn) - len(charts) - len(gaps):
            gaps.append(f"{plural(unfit, 'picture')} did not fit in this report.")
        return charts, gaps

    async def _last_pictures(self, task: Task, stored: TaskFiles) -> list[Picture]:
        pictures = [
            stored.picture(file)
            for file in stored.listing
            if file.kind == "file" and (is_picture_name(file.path) or _is_svg_name(file.path))
        ]
        if not pictures:
            return []
        async with await TaskFiles.open(self._connection, task.id, "inputs") as at_start:
            given = set(at_start.digests.values())
        inputs = {posixpath.basename(path) for path in task.spec.inputs}
        clutter = clutter_among([file.path for file in stored.listing])
        # A fork starts with its parent's charts, which are not the user's own pictures.
        drawn = (
            picture
            for picture in pictures
            if picture.path not in clutter
            and (picture.path.partition("/")[0] not in inputs or picture.blob not in given)
        )
        return sorted(drawn, key=lambda picture: natural_order(picture.path))

    async def _read(self, picture: Picture) -> tuple[str, bytes]:
        if not _is_svg_name(picture.path):
            return "image/png", await read_as_png(self._connection, picture, _LONGEST_SIDE)
        data = await read_picture(self._connection, picture)
        if not _SVG.match(data):
            raise SandtowerError("It is not an SVG image.")
        return "image/svg+xml", data


def _is_svg_name(path: str) -> bool:
    return path.lower().endswith(".svg")
