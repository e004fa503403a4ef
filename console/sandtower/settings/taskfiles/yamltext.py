"""YAML, built from the parser's events: no types are guessed, and no alias is ever copied."""

from dataclasses import dataclass
from typing import Any

import yaml

from sandtower.core.units import format_size
from sandtower.settings.taskfiles.tree import (
    DEEPEST,
    LinedList,
    LinedTable,
    Malformed,
    given_twice,
    too_deep,
)
from sandtower.settings.values import Bare

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ADVICE = (
    "Use plain spaces, not tabs, and put text that holds `: ` or starts with a symbol in quotes."
)


@dataclass
class _Node:
    value: object
    line: int
    size: int = 1  # with its aliases expanded
    depth: int = 0
    anchor: str | None = None
    key: "_Node | None" = None  # of a table, while it waits for the value


def read_yaml(text: str, most: int, longest: int) -> tuple[LinedList, list[str]]:
    """The file's documents, and warnings."""
    builder = _Builder(most, longest, text.split("\n"))
    try:
        for event in yaml.parse(text, _Loader):
            builder.take(event)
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
    return builder.documents, builder.warnings


class _Builder:
    def __init__(self, most: int, longest: int, lines: list[str]) -> None:
        self.most = most
        self.lines = lines
        self.documents = LinedList(longest)
        self.open = [_Node(self.documents, 1)]
        self.anchors: dict[str, _Node] = {}
        self.size = 0
        self.warnings: list[str] = []

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
                raise Malformed(
                    line, "YAML takes text that starts with ! for a tag. Put it in quotes."
                )
            value = event.value if event.style or event.tag else Bare(event.value)
            self._note_cut_prompt(event)
            self._close(_Node(value, line, self._count(len(value) + 1, line), anchor=event.anchor))
        elif isinstance(event, yaml.AliasEvent):
            if (named := self.anchors.get(event.anchor or "")) is None:
                raise Malformed(
                    line,
                    f"*{event.anchor} names no earlier anchor. If it is text, put it in quotes.",
                )
            self._close(_Node(named.value, line, self._count(named.size, line), named.depth))
        elif isinstance(event, yaml.CollectionStartEvent):
            is_table = isinstance(event, yaml.MappingStartEvent)
            empty = LinedTable() if is_table else LinedList(self.documents.longest)
            self.open.append(_Node(empty, line, self._count(1, line), anchor=event.anchor))
            self._check_depth(0, line)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close(self.open.pop())

    def _note_cut_prompt(self, event: Any) -> None:
        key, end = self.open[-1].key, event.end_mark
        if key and key.value == "prompt" and not event.style and end.line < len(self.lines):
            rest = self.lines[end.line][end.column :]
            if rest.startswith(" #") and rest[2:3].strip():  # as in `fix issue #12`
                self.warnings.append(
                    f"line {end.line + 1}: YAML takes '{rest.strip()[:30]}' for a comment. "
                    "If it belongs to the prompt, put the prompt in quotes."
                )

    def _count(self, size: int, line: int) -> int:
        self.size += size
        if self.size > self.most:
            raise Malformed(
                line,
                f"with its aliases expanded, this passes the limit of {format_size(self.most)}. "
                "Split it, or raise limits.task_file in config.toml.",
            )
        return size

    def _check_depth(self, below: int, line: int) -> None:
        if len(self.open) + below > DEEPEST:
            raise too_deep(line)

    def _close(self, node: _Node) -> None:
        self._check_depth(node.depth, node.line)
        if node.anchor:
            self.anchors[node.anchor] = node
        parent = self.open[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if isinstance(parent.value, LinedList):
            parent.value.add(node.value, node.line)
        elif parent.key is None:
            parent.key = node
        elif isinstance(parent.value, LinedTable):
            key, parent.key = parent.key, None
            _set(parent.value, key, node.value)
        if isinstance(node.value, LinedTable) and "<<" in node.value:
            _merge(node.value)


def _set(table: LinedTable, key: _Node, value: object) -> None:
    if not isinstance(key.value, str):
        raise Malformed(key.line, "a key must be text. If this is a value, put it in quotes.")
    if key.value in table:
        raise given_twice(key.value, key.line, table.lines[key.value])
    table[str(key.value)], table.lines[key.value] = value, key.line


def _merge(table: LinedTable) -> None:
    merged = table.pop("<<")
    for other in merged if isinstance(merged, LinedList) else [merged]:
        if not isinstance(other, LinedTable):
            raise Malformed(table.lines["<<"], "<< takes an alias of keys with values.")
        for key in other:
            if key not in table:
                table[key], table.lines[key] = other[key], other.lines[key]
