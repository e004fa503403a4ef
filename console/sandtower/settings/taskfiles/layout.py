"""Finds the defaults and the tasks in a parsed file, and checks them key by key."""

import json
import re
from collections.abc import Mapping

from sandtower.core.spec import Limits
from sandtower.core.text import well_formed
from sandtower.core.units import format_size
from sandtower.settings import values
from sandtower.settings.layer import Given, Layer, Rank, join_defaults, read_layer
from sandtower.settings.place import SettingPlace, normal_key
from sandtower.settings.table import ALIASES, BATCH_KEYS, KEYS
from sandtower.settings.taskfiles.tree import LinedList, LinedTable

Entry = tuple[object, SettingPlace]

# Keys for people. A task's own are kept as its notes. Keys that start with x_ hold YAML anchors.
_REMARK = re.compile(r"notes?|remarks?|comments?|description")
_KEY_WITHOUT_SPACE = re.compile(r"(prompt|name)\s*[:\uff1a]", re.IGNORECASE)
_LIST_ITEM_SIZE = 8


def without_remarks(table: Mapping[str, object]) -> dict[str, object]:
    return {
        key: raw
        for key, raw in table.items()
        if not (_REMARK.fullmatch(normal_key(key)) or normal_key(key).startswith("x_"))
    }


def _notes(table: Mapping[str, object], place: SettingPlace) -> Layer:
    """All of a task's remarks, a line each. One that is a list or a table is kept as JSON."""
    lines = [
        raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)
        for key, raw in table.items()
        if _REMARK.fullmatch(normal_key(key)) and not values.is_unset(raw)
    ]
    notes = well_formed("\n".join(lines)).strip()
    return {"notes": Given(notes, place.at("notes"), Rank.TASK)} if notes else {}


def entries_of(items: LinedList, place: SettingPlace) -> list[Entry]:
    return [(raw, place.at(number)) for number, raw in enumerate(items)]


def split(documents: LinedList, root: SettingPlace) -> tuple[Layer, list[Entry]]:
    """The file's defaults, and each task as it is written."""
    found = [entry for entry in entries_of(documents, root) if not values.is_unset(entry[0])]
    if len(found) != 1:
        return {}, found
    document, place = found[0]
    if isinstance(document, LinedList):
        return {}, entries_of(document, place)
    if not isinstance(document, LinedTable):
        raise place.refuse("expected a list of tasks, or a table with a prompt column.")
    at_top: dict[str, object] = {}
    defaults: Layer = {}
    entries: list[Entry] | None = None
    known = ("tasks", "defaults", *KEYS)
    for key, raw, at in place.entries(without_remarks(document), known, ALIASES):
        if key == "defaults":
            if not values.is_unset(raw):
                defaults = read_layer(without_remarks(at.table(raw)), at, Rank.FILE)
        elif key != "tasks":
            at_top[str(at.steps[-1])] = raw
        elif isinstance(raw, LinedList):
            entries = entries_of(raw, at)
        else:
            raise at.refuse("expected a list. Start each task with a dash, as in `- prompt: ...`.")
    defaults = join_defaults(read_layer(at_top, place, Rank.FILE), defaults)
    if entries is None:  # the file is one task
        return defaults | _notes(document, place), [({}, place)]
    return defaults, entries


def read_task(raw: object, place: SettingPlace, defaults: Layer) -> Layer:
    if isinstance(raw, values.Bare) and _KEY_WITHOUT_SPACE.match(raw):
        raise place.refuse(
            "put a plain colon and a plain space after the key, as in `prompt: ...`."
        )
    if isinstance(raw, str):
        return {"prompt": Given(place.parse(values.text, raw), place, Rank.TASK)}
    table = place.table(raw)
    task = read_layer(without_remarks(table), place, Rank.TASK) | _notes(table, place)
    if "prompt" not in task and "prompt" not in defaults:
        raise place.at("prompt").refuse("this task has no prompt. Give it one, or remove it.")
    for key in BATCH_KEYS:
        # A sheet has no defaults, so a value that its rows agree on holds for the batch.
        if key in task and defaults.setdefault(key, task[key]).value != task[key].value:
            raise task[key].place.refuse("this holds for the whole batch, so give it one value.")
    return task


def check_shared_size(defaults: Layer, tasks: list[Layer], limits: Limits) -> None:
    """Defaults are copied into each task, which multiplies them as an alias would."""
    size = 0
    for key, given in defaults.items():
        value = given.value
        own = _LIST_ITEM_SIZE * len(value) if isinstance(value, tuple) else len(str(value))
        size += own * sum(key == "rules" or key not in task for task in tasks)
        if size > limits.task_file:
            raise given.place.refuse(
                f"copied into each task, this passes the limit of {format_size(limits.task_file)}. "
                "Split the file, or raise limits.task_file in config.toml."
            )
