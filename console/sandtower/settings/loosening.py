"""What a task file asks for beyond the user's own settings. It may come from someone else."""

import os
from collections import Counter
from pathlib import Path

from sandtower.core.spec import TaskSpec
from sandtower.core.text import visible
from sandtower.core.units import plural
from sandtower.settings import risks, table
from sandtower.settings.layer import Layer, Rank, value_of, values_of
from sandtower.settings.place import SettingPlace
from sandtower.workspace.secret_files import looks_secret

_CHECKS = {
    key: setting.loosens
    for key, setting in table.SETTINGS.items()
    if setting.loosens is not risks.never
}


class Loosening:
    """Collects one line for each distinct thing that the file loosens."""

    def __init__(self, own: Layer, folder: Path) -> None:
        """`own` holds the settings as they would be without the file."""
        self._defaults = table.defaults()
        self._own = self._defaults | values_of(own)
        self._folder = Path(os.path.realpath(folder))
        self._inputs: dict[str, str | None] = {}
        self._first_place: dict[str, SettingPlace] = {}
        self._tasks: Counter[str] = Counter()

    def add(self, layer: Layer, spec: TaskSpec) -> None:
        for key, check in _CHECKS.items():
            value = value_of(layer, key, self._defaults[key])
            for risk in check(risks.Comparison(value, self._own[key], spec, self._describe_input)):
                self._first_place.setdefault(risk.what, _origin(layer, risk.key or key))
                self._tasks[risk.what] += 1

    def lines(self) -> list[str]:
        lines = []
        for what, tasks in self._tasks.items():
            line = visible(f"{self._first_place[what]}: {what}").replace("\n", "\\n")
            lines.append(f"{line} ({plural(tasks, 'task')})" if tasks > 1 else line)
        return lines

    def _describe_input(self, path: str) -> str | None:
        if path not in self._inputs:  # thousands of tasks may share it
            self._inputs[path] = _risk_of_reading(Path(os.path.realpath(path)), self._folder)
        return self._inputs[path]


def _risk_of_reading(path: Path, folder: Path) -> str | None:
    if not path.is_relative_to(folder):
        return f"reads {path}, which is outside its folder"
    inner = path.relative_to(folder)
    if any(looks_secret(folder / part) for part in (inner, *inner.parents[:-1])):
        return f"reads {path}, which may hold secrets"
    return None


def _origin(layer: Layer, key: str) -> SettingPlace:
    """Where the file sets the key, or else where it names the profile that does."""
    if key in layer and layer[key].rank in (Rank.FILE, Rank.TASK):
        return layer[key].place
    return layer["profile" if "profile" in layer else "prompt"].place
