"""The audit trail."""

import contextlib
import time
from datetime import date, datetime
from typing import Annotated, Literal

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.cli.table import show_table, timestamp
from sandtower.core.errors import UsageError
from sandtower.core.requests import AuditEntry
from sandtower.core.text import one_line
from sandtower.core.units import parse_duration
from sandtower.protocol.commands import GetAudit

AuditFormat = Literal["table", "json", "csv"]
Moment = Annotated[str | None, Parameter(metavar="WHEN")]
_UNIX_TIMES_FROM = 1e9  # as a duration, over thirty years


async def audit(
    task: TaskName | None = None,
    /,
    *,
    since: Moment = None,
    until: Moment = None,
    form: Annotated[AuditFormat | None, Parameter(name="--format", metavar="FORMAT")] = None,
    csv: bool = False,
    call: Invocation = PLAIN,
) -> None:
    """List every decision and intervention, oldest first.

    Args:
        since: From this time: an age such as 2h, or a date such as 2026-03-01 or 2026-03-01T14:30.
        until: Up to this time. A bare date includes that day.
        form: How to print it.
        csv: Short for `--format csv`.
    """
    forms = {name for name in (form, csv and "csv", call.json and "json") if name}
    if len(forms) > 1:
        raise UsageError("Give only one of --json, --csv and --format.")
    start = None if since is None else parse_moment(since)
    end = None if until is None else parse_moment(until, day_ends=True)
    entries = await call.send(GetAudit(task=task, since=start, until=end))
    if "json" in forms:
        output.show_json(entries)
    elif "csv" in forms:
        from sandtower.reports.spreadsheet import audit_csv

        output.show_document(audit_csv(entries))
    elif entries:
        show_entries(entries)
    else:
        output.note("No audit entries found.")


def show_entries(entries: list[AuditEntry]) -> None:
    header = ("AT", "TASK", "KIND", "DECISION", "BY", "OUTCOME", "SHA256", "CONTENT")
    show_table(header, map(_row, entries))


def _row(entry: AuditEntry) -> tuple[str, ...]:
    decision = (entry.decision or "-") + (", edited" if entry.original is not None else "")
    reason = f"\nreason: {one_line(entry.reason)}" if entry.reason else ""
    return (
        *(timestamp(entry.at), entry.task_name, entry.kind, decision, entry.by),
        *(entry.outcome or "-", entry.sha256[:12], one_line(entry.content, 60) + reason),
    )


def parse_moment(text: str, *, day_ends: bool = False) -> float:
    """A Unix time from an age, a Unix time, or an ISO date or time (local unless it has a zone)."""
    with contextlib.suppress(UsageError):
        seconds = parse_duration(text)
        is_unix_time = seconds >= _UNIX_TIMES_FROM and text.replace(".", "").isdigit()
        return seconds if is_unix_time else time.time() - seconds
    with contextlib.suppress(ValueError, OverflowError):
        clock = datetime.max.time() if day_ends else datetime.min.time()
        return datetime.combine(date.fromisoformat(text), clock).timestamp()
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    raise UsageError(f"{text!r} is not a time. Write it like 2h, 2026-03-01 or 2026-03-01T14:30.")
