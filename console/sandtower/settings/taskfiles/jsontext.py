"""JSON and JSON Lines: one value, or several in a row."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile

from sandtower.settings.taskfiles.tree import DEEPEST, LinedList, LinedTable, Malformed, too_deep
from sandtower.settings.values import Bare

_SPACE = re.compile(r"\s*")
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}]|[^\s,:\[\]{{}}]+")


def read_json(text: str, longest: int) -> LinedList:
    _check(text)
    documents = LinedList(longest)
    tokens = _tokens(text)
    for token, line in tokens:
        documents.add(_value(token, line, tokens, longest, depth=0), line)
    return documents


def _check(text: str) -> None:
    """The standard parser judges the syntax. It keeps no lines, so it cannot build the tree."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    at = 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            _, at = decoder.raw_decode(text, space.end())
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise Malformed(
            error.lineno,
            f"this is not JSON: {cause} at column {error.colno}. "
            "JSON needs straight double quotes, and has no comments or trailing commas.",
        ) from None
    except RecursionError:
        raise too_deep(text.count("\n", 0, at) + 1) from None


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line, at = 1, 0
    for match in _TOKEN.finditer(text):
        line += text.count("\n", at, match.start())
        at = match.start()
        yield match[0], line


def _value(
    token: str, line: int, rest: Iterator[tuple[str, int]], longest: int, depth: int
) -> object:
    if depth > DEEPEST:
        raise too_deep(line)
    if token == "[":
        items = LinedList(longest)
        for first, at in takewhile(lambda entry: entry[0] != "]", rest):
            items.add(_value(first, at, rest, longest, depth + 1), at)
        return items
    if token == "{":
        table = LinedTable()
        for key, at in takewhile(lambda entry: entry[0] != "}", rest):
            table.add(_string(key), _value(*next(rest), rest, longest, depth + 1), at)
        return table
    if token.startswith('"'):
        return _string(token) or Bare("")
    return None if token == "null" else Bare(token)


def _string(token: str) -> str:
    return str(json.loads(token, strict=False)) if "\\" in token else token[1:-1]
