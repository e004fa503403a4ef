"""Looking at a task's pictures, in the console and in the system's viewer."""

from functools import partial

from sandtower.client.pictures import pictures_of, read_as_png
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import Picture
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.ui.dialogs.gallery import Gallery
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.terminal.viewer import find_opener


async def show_charts(ui: FlowContext, task: Task) -> None:
    if pictures := await pictures_of(ui.link.connection, task):
        await show_gallery(ui, pictures)
    else:
        ui.tell(f"{one_line(task.name)} has drawn no chart.")


async def show_gallery(ui: FlowContext, pictures: list[Picture]) -> None:
    def view(picture: Picture) -> None:
        ui.state.spawn(partial(view_picture, ui, picture))

    await Gallery(ui.state, pictures, view).ask(ui.app)


async def view_picture(ui: FlowContext, picture: Picture) -> None:
    try:
        opener = find_opener()
    except SandtowerError as error:
        save = ui.state.keymap.key("save")
        raise SandtowerError(f"{error} In the Files tab, {save} saves the image.") from error
    png = await read_as_png(ui.link.connection, picture)
    ui.tell(f"Opening {one_line(picture.path)} in the viewer.")
    await ui.terminal.viewer.show(opener, png)
