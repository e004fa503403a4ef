"""Choosing a file or a folder on this machine."""

import os
from itertools import islice
from pathlib import Path

from sandtower.core.text import one_line
from sandtower.ui.dialogs.picker import ROWS, Choice, Picker
from sandtower.ui.state.console import ConsoleState

_MOST = 20_000


class FilePicker(Picker[Path]):
    """Enter goes into a folder or takes a file. A typed path is followed as far as it exists."""

    HINT = "type a name or a path, enter to open or choose"

    def __init__(self, state: ConsoleState, heading: str, folders: bool) -> None:
        """With `folders`, a whole folder may be chosen too."""
        super().__init__(state, heading, [])
        self.options.styles.height = ROWS
        self._folders = folders
        self._folder = Path.cwd()  # where a typed path starts
        self._folder_read: Path | None = None  # the one that `choices` lists

    def narrow(self, text: str) -> list[Choice[Path]]:
        typed, slash, name = text.rpartition("/")
        folder = Path(os.path.normpath(self._folder / os.path.expanduser(typed + slash)))  # noqa: PTH111
        if folder != self._folder_read:
            self.choices, self._folder_read = self._read(folder), folder
        if name:
            return [c for c in super().narrow(name) if c.value != folder or name == "."]
        return [c for c in self.choices if not c.label.startswith(".") or c.note]

    def choose(self, choice: Choice[Path]) -> None:
        if choice.label.endswith("/") and choice.value != self._folder_read:
            self._folder, self.field.value = choice.value, ""
            self.fill()
        else:
            super().choose(choice)

    def _read(self, folder: Path) -> list[Choice[Path]]:
        try:
            with os.scandir(folder) as entries:
                found = [(not entry.is_dir(), entry.name) for entry in islice(entries, _MOST)]
        except (OSError, ValueError):
            return []
        here = one_line(str(folder)[-50:])
        choices = [Choice(folder, "./", f"take all of {here}", "$primary")] if self._folders else []
        if folder.parent != folder:
            note = "up" if choices else f"from {here}"
            choices.append(Choice(folder.parent, "../", note, "$primary"))
        for is_file, name in sorted(found):
            label, colour = (name, "") if is_file else (f"{name}/", "$primary")
            choices.append(Choice(folder / name, label, colour=colour, also=name))
        return choices
