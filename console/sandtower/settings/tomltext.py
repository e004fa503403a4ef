"""TOML, with the line of each key, which the parser does not keep."""

import re
import tomllib
from bisect import bisect_left
from functools import partial
from pathlib import Path
from typing import Any

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line
from sandtower.settings.place import SettingPlace, Steps

_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_ADVICE = {
    "Invalid value": 'Text, sizes and durations need straight quotes, as in memory = "1g".',
    "Expected newline": 'Text, sizes and durations need straight quotes, as in memory = "1g".',
    "Unescaped": "Put text with backslashes in single quotes.",
    "Cannot overwrite": "A key is given twice. Keep one.",
}


def parse_toml(text: str, name: str, folder: Path) -> tuple[dict[str, Any], SettingPlace]:
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else text.rstrip().count("\n") + 1
        cause = one_line(_POSITION.sub("", str(error)))
        advice = _advice(cause, text.split("\n")[line - 1])
        message = f"{name}, line {line}: this is not TOML: {cause}. {advice}"
        raise UsageError(message.strip()) from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.") from None
    return document, SettingPlace(partial(_locate, name, text), folder, in_file=True)


def _advice(cause: str, line: str) -> str:
    if line.lstrip().startswith("```"):
        return "Remove the lines with backticks, which are Markdown."
    if re.search(r"[^\S \t]", line):
        return "The line has a no-break space or the like. Type a plain space in its place."
    return next((fix for start, fix in _ADVICE.items() if cause.startswith(start)), "")


def _locate(name: str, text: str, steps: Steps) -> str:
    lines = text.split("\n")
    return f"{name}, line {_line(lines, steps)}" if steps else name


def _line(lines: list[str], steps: Steps) -> int:
    """Bisects for the first statement after which the document holds the key."""

    def statement(start: int) -> tuple[int, object]:
        for end in range(start + 1, len(lines) + 1):
            try:
                return end, tomllib.loads("\n".join(lines[:end]))
            except ValueError:
                continue
        return len(lines), {}

    first = bisect_left(range(len(lines)), True, key=lambda n: _holds(statement(n)[1], steps))
    if first == len(lines):
        return _line(lines, steps[:-1])
    # One statement may span lines, as a list of inline tables does.
    key = re.compile(rf"(?<![\w-]){re.escape(str(steps[-1]))}[\"']?\s*=")
    naming = [n for n in range(first, statement(first)[0]) if key.search(lines[n])]
    return (naming[0] if len(naming) == 1 else first) + 1


def _holds(value: Any, steps: Steps) -> bool:
    try:
        for step in steps:
            value = value[step]
    except (LookupError, TypeError):
        return False
    return True
