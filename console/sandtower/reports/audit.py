"""The audit trail as CSV."""

from collections.abc import Iterable

from sandtower.core.requests import AuditEntry
from sandtower.reports.spreadsheet import to_csv
from sandtower.reports.tables import moment


def audit_csv(entries: Iterable[AuditEntry]) -> str:
    """The columns are the JSON's keys, with the time in ISO 8601."""
    rows = (
        {**entry.model_dump(), "at": moment(entry.at, "%Y-%m-%dT%H:%M:%SZ")} for entry in entries
    )
    return to_csv(list(AuditEntry.model_fields), (list(row.values()) for row in rows))
