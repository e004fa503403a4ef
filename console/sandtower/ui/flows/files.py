"""A task's files: previews, and saving them to this machine."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from sandtower.client.files import TaskFiles
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import FileInfo
from sandtower.core.state import Task
from sandtower.core.units import KIB, format_size, plural
from sandtower.ui.dialogs.form import Form
from sandtower.ui.dialogs.prompt import Field
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.preview import preview

if TYPE_CHECKING:
    from sandtower.ui.app import Console

_PREVIEWED = 512 * KIB


def host_path(text: str) -> Path:
    if not text or "\0" in text:
        raise SandtowerError("Say where to save it.")
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  never raises


class Workspace:
    def __init__(self, ui: "Console", task: Task, stored: TaskFiles) -> None:
        self._ui, self._task, self.stored = ui, task, stored
        self.files = stored.listing

    async def preview(self, file: FileInfo) -> None:
        if file.kind == "link":
            raise SandtowerError(f"{file.path} is a link, and links are never followed.")
        data = await self.stored.read(file.path, _PREVIEWED)
        width = min(self._ui.size.width, Sheet.WIDTH) - 4
        sections = await asyncio.to_thread(preview, file, data, width)
        await self._ui.ask(Sheet[None](f"{file.path}  {format_size(file.size)}", sections))

    async def save(self, paths: list[str]) -> None:
        async def export(values: dict[str, str]) -> str:
            to = host_path(values.get("folder", ""))
            done = await self.stored.export(to, paths)
            return " ".join([f"Saved {plural(len(done.written), 'file')} in {to}.", *done.warnings])

        heading = f"Save {paths[0] if paths else 'all files'}"
        folder = Field("." if paths else f"sandtower-{self._task.id}")
        await self._ui.ask(Form(heading, {"folder": folder}, export, "save"))
