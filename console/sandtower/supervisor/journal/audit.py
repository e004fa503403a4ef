"""The audit trail, kept up to date from events in their own transaction."""

import contextlib
import sqlite3

from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.requests import AuditEntry
from sandtower.core.state import Task
from sandtower.core.text import digest

_FIELDS = tuple(AuditEntry.model_fields)
_COLUMNS = ", ".join(f'"{field}"' for field in _FIELDS)


def record(db: sqlite3.Connection, task: Task, event: ev.Event) -> None:
    match event:
        case ev.Requested(request=asked):
            _add(
                db,
                task,
                event.at,
                asked.kind,
                asked.content,
                request=asked.id,
                language=asked.language,
            )
        case ev.Intervened():
            _add(db, task, event.at, event.action, event.text, by=event.by)
        case ev.Decided():
            db.execute(
                'UPDATE audit SET decision = ?, "by" = ?, reason = ?, at = ? WHERE request = ?',
                (event.decision, event.by, event.reason, event.at, event.request),
            )
            if event.edited is not None:
                db.execute(
                    "UPDATE audit SET original = content, content = ?, sha256 = ? "
                    "WHERE request = ?",
                    (event.edited, digest(event.edited), event.request),
                )
        case ev.BlockStarted():
            _set_outcome(db, event.request, "running")
        case ev.BlockFinished() | ev.Checked():
            _set_outcome(db, event.request, event.block.outcome)
        case ev.ToolFinished():
            _set_outcome(db, event.request, "ok" if event.ok else "error")


def entries(
    db: sqlite3.Connection,
    task: str | None = None,
    since: float | None = None,
    until: float | None = None,
    limit: int | None = None,
) -> list[AuditEntry]:
    """Requests that still wait are left out: a null decision means an intervention."""
    whose = "true" if task is None else "task = ?1"  # an OR would keep SQLite from the index
    rows = db.execute(
        f'SELECT {_COLUMNS} FROM audit WHERE "by" IS NOT NULL AND {whose} '
        "AND (?2 IS NULL OR at >= ?2) AND (?3 IS NULL OR at <= ?3) ORDER BY id DESC LIMIT ?4",
        (task, since, until, -1 if limit is None else limit),
    ).fetchall()
    found = (entry_in(dict(zip(_FIELDS, row, strict=True))) for row in reversed(rows))
    return sorted(filter(None, found), key=lambda entry: entry.at)


def stored(db: sqlite3.Connection, task: str) -> list[dict[str, object]]:
    found = db.execute(f"SELECT id, {_COLUMNS} FROM audit WHERE task = ?", (task,))
    return [dict(zip(("id", *_FIELDS), row, strict=True)) for row in found]


def entry_in(row: dict[str, object]) -> AuditEntry | None:
    """None if the row is damaged, which the doctor reports."""
    try:
        return AuditEntry.model_validate(row)
    except ValueError:
        return None


def find_task(db: sqlite3.Connection, reference: str) -> str | None:
    """The newest audited task with this id or name, which may since have been pruned."""
    row = db.execute(
        "SELECT task FROM audit WHERE task = ?1 OR task_name = ?1 ORDER BY id DESC LIMIT 1",
        (reference,),
    ).fetchone()
    return str(row[0]) if row else None


def fate(db: sqlite3.Connection, request: str) -> tuple[str, str] | None:
    """The decision on a request, and who made it."""
    row = db.execute('SELECT decision, "by" FROM audit WHERE request = ?', (request,)).fetchone()
    return (row[0], row[1]) if row else None


def loose_ends(db: sqlite3.Connection, task: str) -> list[ev.Event]:
    """The events that close what a task left open: its waiting requests and its running block."""
    closing: list[ev.Event] = []
    for request, decision, language, code in db.execute(
        "SELECT request, decision, language, content FROM audit WHERE task = ? "
        "AND request IS NOT NULL AND (decision IS NULL OR outcome = 'running')",
        (task,),
    ):
        if decision is None:
            closing.append(
                ev.Decided(task=task, request=str(request), decision="withdrawn", by="sandtower")
            )
            continue
        with contextlib.suppress(ValueError):  # a damaged row must not keep its task from ending
            cut = Block(
                language=language, code=code, outcome="interrupted", exit_code=None, output=""
            )
            closing.append(ev.BlockFinished(task=task, request=request, block=cut))
    return closing


def _add(
    db: sqlite3.Connection,
    task: Task,
    at: float,
    kind: str,
    content: str,
    *,
    request: str | None = None,
    language: str | None = None,
    by: str | None = None,
) -> None:
    db.execute(
        'INSERT INTO audit (task, task_name, kind, content, sha256, at, request, language, "by") '
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (task.id, task.name, kind, content, digest(content), at, request, language, by),
    )


def _set_outcome(db: sqlite3.Connection, request: str, outcome: str) -> None:
    db.execute("UPDATE audit SET outcome = ? WHERE request = ?", (outcome, request))
