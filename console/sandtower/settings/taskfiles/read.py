"""A task file, read whole and checked key by key."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.spec import Limits
from sandtower.core.text import visible
from sandtower.core.units import format_size
from sandtower.settings import paths, values
from sandtower.settings.decoding import decode
from sandtower.settings.keys import (
    ALIASES,
    BATCH_KEYS,
    KEYS,
    Given,
    Layer,
    Rank,
    join_defaults,
    read_layer,
)
from sandtower.settings.place import Place, Steps, in_file, normal_key
from sandtower.settings.taskfiles.jsontext import read_json
from sandtower.settings.taskfiles.sheets import has_header, read_sheet
from sandtower.settings.taskfiles.tree import Items, Malformed, Table, line_of

_FORMATS = {
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "sheet"),
}
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?(\{\s*)?"[^"\n]*"\s*:|\s*\[\s*"')
_STARTS_AS_YAML = re.compile(r"(\s*#.*\n)*+\s*(---|%YAML|- |\[|\{|(tasks|defaults|prompt)\s*:)")


@dataclass(frozen=True)
class TaskFile:
    folder: Path
    defaults: Layer
    tasks: list[Layer]
    warnings: list[str]


def read_task_file(file: str, cwd: Path, limits: Limits) -> TaskFile:
    """`-` is stdin, whose paths are relative to `cwd`."""
    path = (
        None
        if file == "-"
        else Path(
            Place(lambda _: "-f", cwd).parse(
                lambda raw: paths.absolute(values.text(raw), cwd), file
            )
        )
    )
    name = visible(file) if path else "stdin"
    text = decode(_read(path, name, limits.task_file), name)
    if not text.strip():
        raise _no_tasks(name)
    form = _FORMATS.get(path.suffix.lower() if path else "") or _guess_format(text)
    unit = "row" if form == "sheet" else "line"
    # A pipe, as `-f <(...)` gives, has no folder of its own.
    folder = (
        path.parent if path and path.is_file() and path.parts[1] not in ("dev", "proc") else cwd
    )

    def place_in(tree: object) -> Place:
        def describe(steps: Steps) -> str:
            line = line_of(tree, steps)
            return in_file(name, f"{unit} {line}" if line else None, steps)

        return Place(describe, folder)

    warnings: list[str] = []
    try:
        if form == "sheet":
            header, documents, warnings = read_sheet(text)
            list(place_in(header).entries(header, KEYS, ALIASES))
        elif form == "json":
            documents = read_json(text)
        else:
            from sandtower.settings.taskfiles.yamltext import read_yaml

            documents, warnings = read_yaml(text, limits.task_file)
    except Malformed as error:
        raise UsageError(visible(f"{name}, {unit} {error.line}: {error}")) from None
    defaults, entries = _split(documents, place_in(documents))
    if not entries:
        raise _no_tasks(name)
    check_count(len(entries), name, limits)
    tasks = [_read_task(raw, place, defaults) for raw, place in entries]
    _check_shared_text(defaults, tasks, limits)
    return TaskFile(folder, defaults, tasks, [visible(f"{name}, {line}") for line in warnings])


def check_count(count: int, name: str, limits: Limits) -> None:
    if count > limits.tasks:
        raise UsageError(
            f"{name} has {count:,} tasks, over the limit of {limits.tasks:,}. "
            "Split it, or raise limits.tasks in config.toml."
        )


def _read(path: Path | None, name: str, most: int) -> bytes:
    try:
        if path is None:
            data = sys.stdin.buffer.read(most + 1) if sys.stdin else b""
        else:
            with path.open("rb") as file:
                data = file.read(most + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read the task file {name}: {error.strerror}. Check the path."
        ) from None
    if len(data) > most:
        raise UsageError(
            f"{name} is over the limit of {format_size(most)} for a task file. "
            "Split it, or raise limits.task_file in config.toml."
        )
    return data


def _no_tasks(name: str) -> UsageError:
    return UsageError(
        f"{name} holds no tasks. Give each task a prompt, in a `tasks` list or a row."
    )


def _guess_format(text: str) -> str:
    if _STARTS_AS_JSON.match(text):
        return "json"
    return "sheet" if not _STARTS_AS_YAML.match(text) and has_header(text) else "yaml"


def _split(documents: Items, root: Place) -> tuple[Layer, list[tuple[object, Place]]]:
    """The file's defaults, and each task as it is written."""
    found = [(raw, root.at(n)) for n, raw in enumerate(documents) if not values.is_unset(raw)]
    if len(found) != 1:
        return {}, found
    document, place = found[0]
    if isinstance(document, Items):
        return {}, [(raw, place.at(n)) for n, raw in enumerate(document)]
    if not isinstance(document, Table):
        raise place.refuse("expected a list of tasks, or a table with a prompt column.")
    if not {"tasks", "defaults"} & set(map(normal_key, document)) and "prompt" in map(
        normal_key, document
    ):
        return read_layer(document, place, Rank.FILE), [({}, place)]
    # Keys that start with x- only hold anchors, as in a Compose file.
    keys = {key: raw for key, raw in document.items() if not key.startswith("x-")}
    at_top: dict[str, object] = {}
    defaults: Layer = {}
    entries = []
    for key, raw, at in place.entries(keys, ("tasks", "defaults", *KEYS), ALIASES):
        if values.is_unset(raw):
            continue
        if key == "defaults":
            defaults = read_layer(raw, at, Rank.FILE)
        elif key != "tasks":
            at_top[str(at.steps[-1])] = raw
        elif isinstance(raw, Items):
            entries = [(task, at.at(n)) for n, task in enumerate(raw)]
        else:
            raise at.refuse("expected a list. Start each task with a dash, as in `- prompt: ...`.")
    return join_defaults(read_layer(at_top, place, Rank.FILE), defaults), entries


def _read_task(raw: object, place: Place, defaults: Layer) -> Layer:
    if isinstance(raw, str):
        return {"prompt": Given(place.parse(values.text, raw), place, Rank.TASK)}
    task = read_layer(raw, place, Rank.TASK)
    if "prompt" not in task and "prompt" not in defaults:
        raise place.at("prompt").refuse("this task has no prompt. Give it one, or remove it.")
    for key in BATCH_KEYS:
        # A sheet has no defaults, so a value that its rows agree on holds for the batch.
        if key in task and defaults.setdefault(key, task[key]).value != task[key].value:
            raise task[key].place.refuse("this holds for the whole batch, so give it one value.")
    return task


def _check_shared_text(defaults: Layer, tasks: list[Layer], limits: Limits) -> None:
    """Defaults are copied into each task, which multiplies them as an alias would."""
    size = 0
    for key, given in defaults.items():
        size += len(str(given.value)) * sum(key == "rules" or key not in task for task in tasks)
        if size > limits.task_file:
            raise given.place.refuse(
                f"copied into each task, this is over the limit of {format_size(limits.task_file)}. "
                "Split the file, or raise limits.task_file in config.toml."
            )
