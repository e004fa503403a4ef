"""A task file, read whole and checked before any task starts."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.spec import Limits
from sandtower.core.text import visible
from sandtower.core.units import format_size
from sandtower.settings import paths
from sandtower.settings.decoding import decode
from sandtower.settings.layer import Layer
from sandtower.settings.place import SettingPlace, Steps
from sandtower.settings.table import ALIASES, KEYS
from sandtower.settings.taskfiles import layout
from sandtower.settings.taskfiles.jsontext import read_json
from sandtower.settings.taskfiles.sheets import has_header, read_sheet
from sandtower.settings.taskfiles.tree import Malformed, line_of

_FORMATS = {
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "sheet"),
}
_STARTS_AS_JSON = re.compile(r'\s*+(\[\s*+)?(\{\s*+)?"[^"\n]*"\s*:|\s*+\[\s*+"')
_STARTS_AS_YAML = re.compile(r"(\s*+#.*\n)*+\s*+(---|%YAML|- |\[|\{|(tasks|defaults|prompt)\s*:)")
_STARTS_AS_TOML = re.compile(r"(\s*+#.*\n)*+\s*+(\[\[?\w+\]|\w+ *=)")
_FENCED = re.compile(r"(\s*+)```\w*(\n.*\n)```\s*", re.DOTALL)  # as copied from a chat


@dataclass(frozen=True)
class TaskFile:
    """The settings that a file gives to all its tasks, and to each."""

    folder: Path
    defaults: Layer
    tasks: list[Layer]
    warnings: list[str]


def read_task_file(file: str, cwd: Path, limits: Limits) -> TaskFile:
    """`-` is stdin, whose paths are relative to `cwd`."""
    path = None if file == "-" else Path(paths.located(file, cwd))
    name = visible(file) if path else "stdin"
    text = decode(_read(path, name, limits.task_file), name)
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    if not text.strip():
        raise _no_tasks(name)
    if path and path.suffix.lower() == ".toml" and _STARTS_AS_TOML.match(text):
        raise UsageError(f"{name} is TOML. Write a task file as YAML, JSON or CSV.")
    form = _FORMATS.get(path.suffix.lower() if path else "") or _guess_format(text)
    # /dev/stdin, and the pipe that `-f <(...)` gives, have no folder of their own.
    folder = path.parent if path and path.is_file() and path.parts[1] != "dev" else cwd
    unit = "row" if form == "sheet" else "line"

    def place_of(tree: object) -> SettingPlace:
        def locate(steps: Steps) -> str:
            line = line_of(tree, steps)
            return f"{name}, {unit} {line}" if line else name

        return SettingPlace(locate, folder, in_file=True)

    try:
        defaults, entries, warnings = _parse(text, form, place_of, limits)
    except Malformed as error:
        raise UsageError(visible(f"{name}, {unit} {error.line}: {error}")) from None
    if not entries:
        raise _no_tasks(name)
    check_count(len(entries), name, limits)
    tasks = [layout.read_task(raw, place, defaults) for raw, place in entries]
    layout.check_shared_size(defaults, tasks, limits)
    return TaskFile(folder, defaults, tasks, [visible(f"{name}, {line}") for line in warnings])


def check_count(count: int, name: str, limits: Limits) -> None:
    if count > limits.tasks:
        raise UsageError(
            f"{name} has {count:,} tasks, over the limit of {limits.tasks:,}. "
            "Split it, or raise limits.tasks in config.toml."
        )


def _parse(
    text: str, form: str, place_of: Callable[[object], SettingPlace], limits: Limits
) -> tuple[Layer, list[layout.Entry], list[str]]:
    longest = max(limits.tasks, limits.files)  # a list holds tasks, or inputs
    if form == "sheet":
        header, rows, warnings = read_sheet(text, longest)
        # A mistyped column is refused even if all its cells are empty.
        list(place_of(header).entries(layout.without_remarks(header), KEYS, ALIASES))
        return {}, layout.entries_of(rows, place_of(rows)), warnings
    if form == "json":
        documents, warnings = read_json(text, longest), []
    else:
        from sandtower.settings.taskfiles.yamltext import read_yaml

        documents, warnings = read_yaml(text, limits.task_file, longest)
    return *layout.split(documents, place_of(documents)), warnings


def _read(path: Path | None, name: str, most: int) -> bytes:
    try:
        if path is None:
            data = sys.stdin.buffer.read(most + 1) if sys.stdin else b""
        else:
            with path.open("rb") as file:
                data = file.read(most + 1)
    except OSError as error:
        cause = error.strerror
        raise UsageError(f"Cannot read the task file {name}: {cause}. Check the path.") from None
    if len(data) > most:
        raise UsageError(
            f"{name} is over the limit of {format_size(most)} for a task file. "
            "Split it, or raise limits.task_file in config.toml."
        )
    return data


def _no_tasks(name: str) -> UsageError:
    return UsageError(f"{name} holds no tasks. Add a row or a list entry with a prompt.")


def _guess_format(text: str) -> str:
    if _STARTS_AS_JSON.match(text):
        return "json"
    return "sheet" if not _STARTS_AS_YAML.match(text) and has_header(text) else "yaml"
