"""The Files tab: the workspace as its latest snapshot has it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from sandtower.client.files import TaskFiles
from sandtower.core.readings import FileInfo
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.widgets.table import Table
from sandtower.ui.widgets.tabs import Tab

if TYPE_CHECKING:
    from sandtower.ui.flows.files import Workspace


def children(files: list[FileInfo], folder: str) -> list[FileInfo]:
    """What lies directly in `folder`, which is empty or ends in a slash. Folders come first."""
    found: dict[str, FileInfo] = {}
    sizes: dict[str, int] = {}
    for file in files:
        if file.path.startswith(folder):
            name, deeper, _ = file.path[len(folder) :].partition("/")
            if deeper or file.kind == "folder":
                sizes[folder + name] = sizes.get(folder + name, 0) + file.size
            else:
                found[name] = file
    folders = [FileInfo(path=path, size=sizes[path], kind="folder") for path in sorted(sizes)]
    return folders + [found[name] for name in sorted(found)]


class FilesTab(Tab, Table[FileInfo]):
    NAME = "Files"
    SCOPES: ClassVar[tuple[str, ...]] = ("Files", "Lists", "Moving")
    HINTS: ClassVar[tuple[str, ...]] = ("open", "parent", "save", "save_all", "reload")
    COLUMNS = (Column("NAME", 10, grow=1), Column("SIZE", 6, right=True))

    def __init__(self) -> None:
        super().__init__()
        self._workspace: Workspace | None = None
        self._folder = ""
        self._checkpoint = ""

    def body(self, width: int, height: int) -> list[Line]:
        task = self.subject
        if task and task.snapshot != self._checkpoint:
            self._checkpoint = task.snapshot
            self.source.expire()
        if self.source.want(task and task.id, self._fetch):
            self._workspace, self._folder = None, ""
        return super().body(width, height)

    def on_show(self) -> None:
        self.do_reload()

    async def _fetch(self) -> None:
        from sandtower.ui.flows.files import Workspace

        if task := self.subject:
            stored = await TaskFiles.open(self.session.connection, task.id)
            before, self._workspace = self._workspace, Workspace(self.ui, task, stored)
            if before:
                await before.stored.close()

    def key(self, item: FileInfo) -> str:
        return item.path

    def version(self) -> object:
        return self.source.version, self._folder

    def items(self) -> list[FileInfo]:
        return children(self._workspace.files, self._folder) if self._workspace else []

    def cells(self, item: FileInfo) -> Sequence[Line]:
        name = item.path[len(self._folder) :]
        if item.kind == "link":
            return [Span(name), Span("  link", "dim")], []
        label = Span(f"{name}/", "accent") if item.kind == "folder" else Span(name)
        return [label], [Span(format_size(item.size), "dim")]

    def preface(self, width: int) -> list[Line]:
        return [[Span(one_line(f"/workspace/{self._folder}", width), "bold")]]

    def empty(self, width: int, height: int) -> list[Line]:
        return self.notice(width, height, "No files.", self.ui.keymap.hint("reload", "looks again"))

    def offers(self, action: str) -> bool:
        if action in ("open", "save", "save_all"):
            return bool(self.rows)
        return bool(self._folder) if action == "parent" else super().offers(action)

    async def do_open(self) -> None:
        if (item := self.current) and item.kind == "folder":
            self._folder, self.filter = f"{item.path}/", ""
            self.do_top()
        elif item and self._workspace:
            await self._workspace.preview(item)

    def do_parent(self) -> None:
        left = self._folder.removesuffix("/")
        self._folder = left[: left.rfind("/") + 1]
        self.select(left)

    async def do_save(self) -> None:
        if self._workspace and self.current:
            await self._workspace.save([self.current.path])

    async def do_save_all(self) -> None:
        if self._workspace:
            await self._workspace.save([])

    def do_reload(self) -> None:
        self.source.expire()
        self.ui.repaint()
