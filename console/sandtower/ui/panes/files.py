"""The Files tab: the workspace as its latest snapshot has it."""

from sandtower.core.readings import FileInfo
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.ui.draw.columns import Column
from sandtower.ui.draw.line import Line, Span, wrap
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.files import is_picture, preview_file, save_files, view_file
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.tabs import DetailTab
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.state.detail import FilesLoader
from sandtower.ui.widgets.table import ItemTable


def children(files: list[FileInfo], folder: str) -> list[FileInfo]:
    """What lies directly in `folder`, which is empty or ends in a slash.

    Folders come first, but a repository's `.git` comes after its own files.
    """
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
    listed = folders + [found[name] for name in sorted(found)]
    return sorted(listed, key=lambda file: file.path[len(folder) :] == ".git")


class FilesTab(DetailTab, ItemTable[FileInfo]):
    """One folder of the selected task's files."""

    NAME = "Files"
    BINDINGS = bindings("Files", "Images", "Lists", "Moving")
    HINTS = ("open", "view_image", "parent", "save", "save_all", "reload")
    COLUMNS = (Column("NAME", 10, grow=1), Column("SIZE", 6, right=True))

    loader: FilesLoader

    def __init__(self, state: ConsoleState, loader: FilesLoader) -> None:
        super().__init__(state, loader)
        self._opened: dict[str | None, str] = {}  # the folder that is open, by its task

    @property
    def _folder(self) -> str:
        return self._opened.get(self.loader.subject, "")

    def key(self, item: FileInfo) -> str:
        return item.path

    def version(self) -> object:
        return self.loader.value, self._folder

    def items(self) -> list[FileInfo]:
        return children(self.loader.value.listing, self._folder) if self.loader.value else []

    def cells(self, item: FileInfo) -> list[Line]:
        name = item.path[len(self._folder) :]
        if item.kind == "link":
            return [[Span(name), Span("  link", "dim")], []]
        label = Span(f"{name}/", "accent") if item.kind == "folder" else Span(name)
        return [[label], [Span(format_size(item.size), "dim")]]

    def preface(self, width: int) -> list[Line]:
        lines = [[Span(one_line(f"/workspace/{self._folder}", width), "bold")]]
        for text in self.subject.file_warnings if self.subject else ():
            lines += wrap([Span(one_line(text, 2 * width - 20), "warn")], width)
        return lines

    def empty(self, width: int, height: int) -> list[Line]:
        return self.notice(width, height, "No files.", self.keymap.hint("reload", "looks again"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("open", "save", "save_all"):
            return bool(self.rows)
        if action == "view_image":
            return self.current is not None and is_picture(self.current)
        if action == "parent":
            return bool(self._folder)
        return super().check_action(action, parameters)

    def action_open(self) -> None:
        if (item := self.current) and item.kind == "folder":
            self._opened, self.filter = {self.loader.subject: f"{item.path}/"}, ""
            self.action_top()
        elif item and self.loader.value:
            self.post_message(RunFlow(preview_file, self.loader.value, item))

    def action_view_image(self) -> None:
        if self.current and self.loader.value:
            self.post_message(RunFlow(view_file, self.loader.value, self.current))

    def action_parent(self) -> None:
        left = self._folder.removesuffix("/")
        self._opened = {self.loader.subject: left[: left.rfind("/") + 1]}
        self.select(left)

    def action_save(self) -> None:
        if self.current:
            self._save([self.current.path])

    def action_save_all(self) -> None:
        self._save([])

    def action_reload(self) -> None:
        self.loader.reload()

    def _save(self, paths: list[str]) -> None:
        if self.loader.value and self.subject:
            self.post_message(RunFlow(save_files, self.loader.value, self.subject, paths))
