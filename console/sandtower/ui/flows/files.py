"""A task's files: previews, and saving them to this machine."""

import asyncio
import os
from pathlib import Path

from sandtower.client.files import TaskFiles
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import is_picture_name
from sandtower.core.readings import FileInfo
from sandtower.core.state import Task
from sandtower.core.units import KIB, format_size, plural
from sandtower.ui.dialogs.dialog import LineField
from sandtower.ui.dialogs.text import WIDEST
from sandtower.ui.draw.preview import preview
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.pictures import show_gallery, view_picture

_PREVIEWED = 512 * KIB


def host_path(text: str) -> Path:
    if not text or "\0" in text:
        raise SandtowerError("Say where to save it.")
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  Path's own can raise.


def is_picture(file: FileInfo) -> bool:
    return file.kind == "file" and is_picture_name(file.path)


async def view_file(ui: FlowContext, files: TaskFiles, file: FileInfo) -> None:
    async with ui.state.detail.files.in_use:
        await view_picture(ui, files.picture(file))


async def preview_file(ui: FlowContext, files: TaskFiles, file: FileInfo) -> None:
    if file.kind == "link":
        raise SandtowerError(f"{file.path} is a link, and links are never followed.")
    async with ui.state.detail.files.in_use:
        if is_picture(file):
            await show_gallery(ui, [files.picture(file)])
            return
        data = await files.read(file.path, _PREVIEWED)
    sections = await asyncio.to_thread(preview, file, data, min(ui.app.size.width, WIDEST) - 4)
    await ui.show(f"{file.path}  {format_size(file.size)}", sections)


async def save_files(ui: FlowContext, files: TaskFiles, task: Task, paths: list[str]) -> None:
    """Without `paths`, all files are saved."""

    async def export(values: dict[str, str]) -> str:
        to = host_path(values.get("folder", ""))
        done = await files.export(to, paths)
        saved = f"Saved {plural(len(done.written), 'file')} in {to}."
        return " ".join([saved, *task.file_warnings, *done.warnings])

    heading = f"Save {paths[0] if paths else 'all files'}"
    folder = LineField("." if paths else f"sandtower-{task.id}", suggested=True)
    async with ui.state.detail.files.in_use:
        await ui.form(heading, {"folder": folder}, export, "save")
