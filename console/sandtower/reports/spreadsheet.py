"""CSV whose cells a spreadsheet takes as text, never as a formula."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence

from sandtower.core.requests import AuditEntry
from sandtower.core.text import visible
from sandtower.reports.tables import moment

# With their full-width forms, which spreadsheets in East Asian locales accept too.
_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")
# A sign and digits alone are a number to a spreadsheet, and can call nothing.
_SIGNED_NUMBER = re.compile(r"[-+][0-9,]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?%?")

Cell = str | float | None


def to_csv(
    header: Sequence[str], rows: Iterable[Sequence[Cell]], signed: Collection[str] = ()
) -> str:
    """In the `signed` columns, text such as -5 is written as it is."""
    text = io.StringIO()
    # All text is quoted, so that a semicolon or a tab starts no cell in any locale.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    text.write(",".join(header) + "\n")
    may_be_signed = [name in signed for name in header]
    writer.writerows(map(_inert, row, may_be_signed) for row in rows)
    return text.getvalue()


def _inert(cell: Cell, may_be_signed: bool) -> Cell:
    if not isinstance(cell, str) or (may_be_signed and _SIGNED_NUMBER.fullmatch(cell)):
        return cell
    text = visible(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text[:1] == "\t" else text


def audit_csv(entries: Iterable[AuditEntry]) -> str:
    """The columns are the JSON's keys, with the time in ISO 8601."""
    rows = (
        {**entry.model_dump(), "at": moment(entry.at, "%Y-%m-%dT%H:%M:%SZ")} for entry in entries
    )
    return to_csv(list(AuditEntry.model_fields), (list(row.values()) for row in rows))
