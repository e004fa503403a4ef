"""Choosing a file or a folder on this machine."""

import os
from pathlib import Path

from sandtower.core.text import one_line
from sandtower.ui.dialogs.picker import Choice, Picker

_MOST = 20_000


class FilePicker(Picker[Path]):
    """Enter goes into a folder or takes a file. A typed path is followed as far as it exists."""

    HINT = "type a name or a path, enter to open or choose"

    def __init__(self, heading: str, folders: bool) -> None:
        super().__init__(heading, [])
        self.options.styles.height = 14
        self._folders = folders
        self._folder = self._listed = Path.cwd()
        self.choices = self._list(self._folder)
        self.shown = self.narrow("")

    def narrow(self, text: str) -> list[Choice[Path]]:
        typed, _, name = text.rpartition("/")
        folder = self._folder / os.path.expanduser(f"{typed}/") if "/" in text else self._folder  # noqa: PTH111
        if (folder := Path(os.path.normpath(folder))) != self._listed:
            self.choices, self._listed = self._list(folder), folder
        if name:
            return [c for c in super().narrow(name) if c.value != folder or name == "."]
        return [c for c in self.choices if not c.label.startswith(".") or c.note]

    def choose(self) -> None:
        path = self.shown[self.index].value if self.shown else None
        if path is None or path == self._listed or not self.shown[self.index].label.endswith("/"):
            super().choose()
            return
        self._folder = path
        self.field.value = ""
        self.shown = self.narrow("")
        self.move(-self.index)

    def _list(self, folder: Path) -> list[Choice[Path]]:
        try:
            with os.scandir(folder) as entries:
                found = [
                    (not e.is_dir(), e.name) for e, _ in zip(entries, range(_MOST), strict=False)
                ]
        except (OSError, ValueError):
            return []
        here = one_line(str(folder)[-50:])
        choices = [Choice(folder, "./", f"take all of {here}", "accent")] if self._folders else []
        if folder.parent != folder:
            choices.append(
                Choice(folder.parent, "../", "up" if choices else f"from {here}", "accent")
            )
        for file, name in sorted(found):
            label = name if file else f"{name}/"
            choices.append(Choice(folder / name, label, ink="" if file else "accent", also=name))
        return choices
