"""YAML, built from the parser's events: no types are guessed, and no alias is ever copied."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import yaml

from sandtower.core.units import format_size
from sandtower.settings.taskfiles.tree import DEEPEST, LinedList, LinedTable, Malformed, too_deep
from sandtower.settings.values import Bare

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ADVICE = (
    "Use plain spaces, not tabs, and put text that holds `: ` or starts with a symbol in quotes."
)


def read_yaml(text: str, most: int, longest: int) -> tuple[LinedList, list[str]]:
    """The file's documents, and warnings. `most` bounds its size with the aliases expanded."""
    reader, documents = _YamlReader(text, most, longest), LinedList(longest)
    try:
        for event in reader.events:
            if isinstance(event, yaml.NodeEvent):
                documents.add(reader.value(event, depth=1), _line(event))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        unclosed = "end of stream" in str(error.problem) or "':'" in str(error.problem)
        mark = error.context_mark if unclosed and error.context_mark else mark
        line = mark.line + 1 if mark else 1
        raise Malformed(line, f"this is not YAML: {error.problem}. {_ADVICE}") from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise Malformed(line, "YAML does not allow a control character. Remove it.") from error
    return documents, reader.warnings


class _YamlReader:
    def __init__(self, text: str, most: int, longest: int) -> None:
        self.events: Iterator[Any] = yaml.parse(text, _Loader)
        self.warnings: list[str] = []
        self._lines = text.split("\n")
        self._most, self._longest = most, longest
        self._size = 0  # of all that has been read, with its aliases expanded
        self._deepest = 0  # the depth that the value being read has reached
        self._anchors: dict[str, tuple[object, int, int]] = {}  # a value, its size and its height

    def value(self, event: Any, depth: int) -> object:
        """Read the value that begins with this event."""
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                advice = "If it is text, put it in quotes."
                raise Malformed(_line(event), f"*{event.anchor} names no earlier anchor. {advice}")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        size_before, deepest_before = self._size, self._deepest
        self._deepest = depth
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, len(event.value) + 1, depth)
            value = _scalar(event)
        else:
            self._count(event, 1, depth + 1)
            is_table = isinstance(event, yaml.MappingStartEvent)
            value = self._table(depth + 1) if is_table else self._list(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _entries(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self.events)

    def _list(self, depth: int) -> LinedList:
        items = LinedList(self._longest)
        for event in self._entries():
            items.add(self.value(event, depth), _line(event))
        return items

    def _table(self, depth: int) -> LinedTable:
        table = LinedTable()
        for event in self._entries():
            key, line = self.value(event, depth), _line(event)
            if not isinstance(key, str):
                raise Malformed(line, "a key must be text. If this is a value, put it in quotes.")
            following = next(self.events)
            if key == "prompt" and isinstance(following, yaml.ScalarEvent):
                self._note_cut_prompt(following)
            table.add(str(key), self.value(following, depth), line)
        if "<<" in table:
            _merge(table)
        return table

    def _note_cut_prompt(self, event: Any) -> None:
        end = event.end_mark
        if not event.style and end.line < len(self._lines):
            rest = self._lines[end.line][end.column :]
            if rest.startswith(" #") and rest[2:3].strip():  # as in `fix issue #12`
                self.warnings.append(
                    f"line {end.line + 1}: YAML takes '{rest.strip()[:30]}' for a comment. "
                    "If it belongs to the prompt, put the prompt in quotes."
                )

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > self._most:
            raise Malformed(
                _line(event),
                f"with its aliases expanded, this passes the limit of {format_size(self._most)}. "
                "Split it, or raise limits.task_file in config.toml.",
            )
        if depth > DEEPEST:
            raise too_deep(_line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: Any) -> str:
    if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
        advice = "Put it in quotes."
        raise Malformed(_line(event), f"YAML takes text that starts with ! for a tag. {advice}")
    return str(event.value) if event.style or event.tag else Bare(event.value)


def _merge(table: LinedTable) -> None:
    merged = table.pop("<<")
    for other in merged if isinstance(merged, LinedList) else [merged]:
        if not isinstance(other, LinedTable):
            raise Malformed(table.lines["<<"], "<< takes an alias of keys with values.")
        for key in other:
            if key not in table:
                table.add(key, other[key], other.lines[key])
