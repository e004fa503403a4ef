"""CSV and its cousins, as spreadsheets save them: one task a row, under a header with `prompt`."""

import csv
import io
import re
from collections.abc import Iterator

from sandtower.core.text import one_line
from sandtower.settings.place import normal_key
from sandtower.settings.table import ALIASES, KEYS
from sandtower.settings.taskfiles.tree import LinedList, LinedTable, Malformed
from sandtower.settings.values import TWO_READINGS

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN = 50
_NO_TITLE = re.compile(r'"?sep=.+|[\s,;|"]*', re.IGNORECASE)


def has_header(text: str) -> bool:
    return _find_header(text) is not None


def read_sheet(text: str, longest: int) -> tuple[LinedTable, LinedList, list[str]]:
    """The header as a table of its keys, the rows, and warnings. Rows count as in a spreadsheet."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if (found := _find_header(text)) is None:
        first = one_line(text.lstrip().partition("\n")[0], 60)
        raise Malformed(
            1, f"no column is named prompt in '{first}'. Add a header row that has one."
        )
    delimiter, skipped = found
    *above, body = text.split("\n", skipped)
    rows = _rows(body, delimiter, first=skipped + 1)
    number, names = next(rows)
    names = [name.strip() for name in names]
    header = _header(names, number)
    tasks = LinedList(longest)
    for number, cells in rows:
        if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != names:
            tasks.add(_task(names, cells, number, delimiter), number)
    titled = any(not _NO_TITLE.fullmatch(line) for line in above)
    warning = f"row {skipped + 1} is the header, so what is above it is not read."
    return header, tasks, ([warning] if titled else []) + _unclear_numbers(tasks, delimiter)


def _unclear_numbers(tasks: LinedList, delimiter: str) -> list[str]:
    """Spreadsheets write semicolons where 1,125 is a fraction, and 1.125 is over a thousand."""
    for place, task in enumerate(tasks if delimiter == ";" else ()):
        for name, cell in task.items() if isinstance(task, LinedTable) else ():
            if normal_key(name) == "expected" and TWO_READINGS.fullmatch(str(cell)):
                return [
                    f"row {tasks.lines[place]}: the expected {cell} is read as in English, as "
                    f"{str(cell).replace(',', '')}. So is any other like it. If that is wrong, "
                    "write it with a decimal point and no separator of thousands."
                ]
    return []


def _find_header(text: str) -> tuple[str, int] | None:
    """The delimiter, and the number of lines above the header."""
    best, found = 0, None
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            keys = {ALIASES.get(key, key) for key in map(normal_key, cells)}
            # A title may say "prompt" too, so the line that names the most keys wins.
            if "prompt" in keys and (score := len(keys.intersection(KEYS))) > best:
                # With one column, a comma in a row can only be part of its prompt.
                best, found = score, (delimiter if len(cells) > 1 else _NO_DELIMITER, number)
    return found


def _rows(body: str, delimiter: str, first: int) -> Iterator[tuple[int, list[str]]]:
    # Spaces between a closing quote and the delimiter, as in a file aligned by hand.
    quoted = rf'((?:^|{re.escape(delimiter)}) *"(?:[^"]++|"")*+") *'
    body = re.sub(quoted, r"\1", body, flags=re.MULTILINE) if '" ' in body else body
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first - 1
    try:
        for number, cells in enumerate(reader, first):
            yield number, cells
    except csv.Error:
        raise Malformed(
            number + 1,
            'a quote is not closed, or text follows it. Quote the whole cell, and write "" for a '
            "quote inside it.",
        ) from None


def _header(names: list[str], number: int) -> LinedTable:
    header = LinedTable()
    for name in filter(None, names):
        if name in header:
            raise Malformed(number, f"two columns are named {one_line(name, 60)}. Keep one.")
        header.add(name, None, number)
    return header


def _task(names: list[str], cells: list[str], number: int, delimiter: str) -> LinedTable:
    task = LinedTable()
    for column, cell in enumerate(cells):
        name, value = names[column] if column < len(names) else "", cell.strip()
        if name and value:
            task.add(name, value, number)
        elif value and not (column == 0 and value.isdigit()):  # pandas numbers its rows so
            raise Malformed(
                number,
                f"the cell '{one_line(value, 40)}' is under no header. Name its column, or put "
                f"text that holds {delimiter!r} in quotes.",
            )
    return task
