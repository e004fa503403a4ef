"""The start of a file, as text or as a table."""

import csv
import io
import re
from itertools import islice
from pathlib import PurePosixPath

from sandtower.core.readings import FileInfo
from sandtower.core.text import one_line
from sandtower.core.units import format_size, plural
from sandtower.settings.decoding import encoding_of
from sandtower.ui.draw.line import Line, Span, fit, join, measure
from sandtower.ui.draw.rows import Listing, Row, Section

_ROWS = 500
_CELL = 28
_NUMBER = re.compile(r"[-+]?[$€£]?[\d.,]+(e[-+]?\d+)?%?|", re.IGNORECASE)


def preview(file: FileInfo, data: bytes, width: int) -> list[Section]:
    text = data.decode(encoding_of(data), "replace")
    if not text or "\0" in text[:8000]:
        return [_note("It is not text. Save it to open it." if data else "It is empty.")]
    text = text.replace("\r\n", "\n")
    suffix = PurePosixPath(file.path).suffix.lower().removeprefix(".")
    sections = _table(text, width) if suffix in ("csv", "tsv") else []
    sections = sections or [Listing(text, language=suffix, numbered=True)]
    if len(data) < file.size:
        sections.append(_note(f"Only the first {format_size(len(data))} was read."))
    return sections


def _table(text: str, width: int) -> list[Section]:
    delimiter = max(",\t;", key=text.partition("\n")[0].count)
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        records = list(islice(filter(None, reader), _ROWS + 2))
    except csv.Error:
        return []
    columns: list[list[Line]] = []
    count, room = max(map(len, records), default=0), width + 3
    for n in range(count):
        texts = [one_line(record[n], _CELL) if n < len(record) else "" for record in records]
        cells = [[Span(text, "" if row else "bold")] for row, text in enumerate(texts)]
        size = max(map(measure, cells))
        if (room := room - size - 3) < 0:
            break
        numeric = all(_NUMBER.fullmatch(text) for text in texts[1:])
        columns.append([fit(cell, size, numeric) for cell in cells[: _ROWS + 1]])
    if not columns:
        return []
    rows = [Row(join(cells, " │ ")) for cells in zip(*columns, strict=True)]
    if count > len(columns):
        rows += _note(f"{plural(count - len(columns), 'more column')} to the right.")
    return [rows, _note(f"Only the first {_ROWS} rows show.") if len(records) > _ROWS + 1 else []]


def _note(text: str) -> list[Row]:
    return [Row([Span(text, "dim italic")])]
