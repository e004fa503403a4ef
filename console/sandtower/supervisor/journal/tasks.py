"""The tasks table, and finding tasks by the names that people give."""

import itertools
import json
import sqlite3
from collections.abc import Iterator, Sequence

from sandtower.core.batches import latest_results
from sandtower.core.errors import UsageError
from sandtower.core.state import END_STATES, LIVE_STATES, Task
from sandtower.core.text import one_line
from sandtower.core.ways_on import LIST_BATCHES, LIST_HISTORY
from sandtower.protocol.commands import Selection
from sandtower.protocol.parsing import collector_paused
from sandtower.protocol.summaries import summarised
from sandtower.supervisor.journal import decoding

_SEARCH = """(
    instr(lower(name || ' ' || id || ' ' || batch), :search)
    OR instr(lower(json_extract(iif(json_valid(spec), spec, NULL), '$.prompt')), :search)
    OR EXISTS (SELECT 1
        FROM events, json_tree(iif(json_valid(events.body), events.body, NULL)) AS field
        WHERE events.task = tasks.id AND events.type IN ('reply', 'block', 'ended', 'intervention')
        AND field.key IN ('text', 'code', 'output', 'answer', 'error')
        AND instr(lower(field.atom), :search)))"""
# SQLite's lower() knows only ASCII.
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def save(db: sqlite3.Connection, task: Task, with_spec: bool) -> None:
    body = task.model_dump_json(exclude={"spec"})
    db.execute(
        "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) "
        "ON CONFLICT (number) DO UPDATE SET state = ?5, since = ?6, cost = ?7, body = ?8",
        (
            task.number,
            task.id,
            task.batch,
            task.name,
            task.state,
            task.since,
            task.cost_counted,
            body,
        ),
    )
    if with_spec:
        db.execute("REPLACE INTO specs VALUES (?, ?)", (task.id, task.spec.model_dump_json()))


def load(db: sqlite3.Connection, task: str) -> Task:
    if found := next(_query(db, ["id = :id"], {"id": task}), None):
        return found
    raise _unknown(task)


def exists(db: sqlite3.Connection, task: str) -> bool:
    return db.execute("SELECT 1 FROM tasks WHERE id = ?", (task,)).fetchone() is not None


def with_kept_sandbox(db: sqlite3.Connection) -> list[Task]:
    return list(_query(db, ["state != 'done'", _field("kept")], {}))


def batch_cost(db: sqlite3.Connection, batch: str) -> float:
    return float(
        db.execute("SELECT total(cost) FROM tasks WHERE batch = ?", (batch,)).fetchone()[0]
    )


def resolve(db: sqlite3.Connection, reference: str, destructive: bool = False) -> str:
    """The id that an id, a name or a unique prefix of an id stands for."""
    if exists(db, reference):
        return reference
    named = db.execute(
        "SELECT id, state FROM tasks WHERE name = ? ORDER BY number DESC", (reference,)
    ).fetchall()
    if destructive and len(named) > 1:
        raise _ambiguous(reference, [f"{task} ({state})" for task, state in named])
    if named:
        return str(named[0][0])
    if task := _by_prefix(db, "id", reference):
        return task
    longer = db.execute(
        "SELECT name FROM tasks WHERE name BETWEEN ?1 || '-' AND ?1 || '.' "
        "ORDER BY number DESC LIMIT 3",
        (reference,),
    )
    raise _unknown(reference, sorted({str(name) for (name,) in longer}))


def select(
    db: sqlite3.Connection,
    selection: Selection,
    *,
    destructive: bool = False,
    search: str = "",
    before: int | None = None,
    limit: int | None = None,
    whole: bool = True,
) -> list[Task]:
    """Unless `whole`, each is cut as it is read, so that the prompts are never all in memory."""
    ids = list(dict.fromkeys(resolve(db, task, destructive) for task in selection.tasks))
    if selection.latest and selection.batch is not None:
        latest = [task.id for task in latest_results(with_retries(db, selection.batch))]
        if not (ids := [task for task in latest if not ids or task in ids]):
            return []
        selection = selection.model_copy(update={"batch": None})
    if unknown := [state for state in selection.states if state not in LIVE_STATES + END_STATES]:
        known = ", ".join(LIVE_STATES + END_STATES)
        raise UsageError(f"{one_line(unknown[0])!r} is not a state. The states are {known}.")
    values: dict[str, object] = {
        "ids": json.dumps(ids),
        "states": json.dumps(selection.states),
        "batch": None if selection.batch is None else _batch(db, selection.batch),
        "search": search.translate(_ASCII_LOWER),
        "before": before,
    }
    # The newest few are found soonest by walking back, so the plus keeps SQLite from the index.
    state = "state" if limit is None else "+state"
    conditions = {
        "id IN (SELECT value FROM json_each(:ids))": bool(ids),
        f"{state} IN (SELECT value FROM json_each(:states))": bool(selection.states),
        "batch = :batch": selection.batch is not None,
        "number < :before": before is not None,
        _SEARCH: bool(search),
    }
    # Causes and grades are the task's to tell, so no limit can be left to SQLite with them.
    judged = selection.causes or selection.grades
    wanted = [sql for sql, is_wanted in conditions.items() if is_wanted]
    tasks = _query(db, wanted, values, None if judged else limit)
    chosen = itertools.islice((task for task in tasks if _meets(task, selection)), limit)
    place = {task: index for index, task in enumerate(ids)}
    shown = chosen if whole else map(summarised, chosen)
    with collector_paused():
        return sorted(shown, key=lambda task: place.get(task.id, task.number))


def with_retries(db: sqlite3.Connection, reference: str) -> list[Task]:
    """Summaries of a batch's tasks, and of later retries of its questions, oldest first."""
    own = select(db, Selection(batch=reference), whole=False)
    values = {
        "last": own[-1].number,
        "batch": own[0].batch,
        "first_tries": json.dumps([task.first_try for task in own]),
    }
    is_retry = (
        f"({_field('original_batch')} = :batch "
        f"OR {_field('original')} IN (SELECT value FROM json_each(:first_tries)))"
    )
    retries = _query(db, ["number > :last", is_retry], values)
    return own + [summarised(task) for task in retries][::-1]


def batches(db: sqlite3.Connection, limit: int | None) -> list[list[Task]]:
    """As `with_retries`, for the newest batches. A batch of retries is no batch of its own."""
    is_first = f"ifnull({_field('original_batch')}, '') NOT IN (SELECT batch FROM tasks)"
    rows = db.execute(f"SELECT batch, number FROM tasks WHERE {is_first} ORDER BY number DESC")
    starts: dict[str, int] = {}
    for batch, number in rows:
        if batch not in starts and len(starts) == limit:
            break
        starts[batch] = number
    found: dict[str, list[Task]] = {batch: [] for batch in reversed(starts)}
    homes: dict[str, str] = {}  # the batch that lists each line of retries
    newer = _query(db, ["number >= :oldest"], {"oldest": min(starts.values(), default=0)})
    with collector_paused():
        for task in reversed(list(map(summarised, newer))):
            home = task.first_batch if task.first_batch in found else task.batch
            found.get(homes.setdefault(task.first_try, home), []).append(task)
    return [tasks for tasks in found.values() if tasks]


def _field(name: str) -> str:
    """SQL for a field of a task's body, which is null if the body is damaged."""
    return f"json_extract(iif(json_valid(body), body, NULL), '$.{name}')"


def _meets(task: Task, selection: Selection) -> bool:
    if selection.grades and task.grade not in selection.grades:
        return False
    return not selection.causes or not set(selection.causes).isdisjoint(task.causes or [None])


def _query(
    db: sqlite3.Connection,
    conditions: Sequence[str],
    values: dict[str, object],
    limit: int | None = None,
) -> Iterator[Task]:
    rows = db.execute(
        "SELECT id, CAST(body AS BLOB), CAST(spec AS BLOB) "
        "FROM tasks LEFT JOIN specs ON specs.task = tasks.id "
        f"WHERE {' AND '.join(conditions) or 'true'} ORDER BY number DESC LIMIT :limit",
        {**values, "limit": -1 if limit is None else limit},
    )
    for task, body, spec in rows:
        try:
            yield Task.model_validate_json(b'{"spec":' + spec + b"," + body[1:])
        except (ValueError, TypeError):
            yield decoding.refolded(db, task)


def _batch(db: sqlite3.Connection, reference: str) -> str:
    if batch := _by_prefix(db, "batch", reference):
        return batch
    raise UsageError(f"No batch {one_line(reference)!r}. {LIST_BATCHES} lists them.")


def _by_prefix(db: sqlite3.Connection, column: str, prefix: str) -> str | None:
    rows = db.execute(
        f"SELECT DISTINCT {column} FROM tasks WHERE {column} BETWEEN ?1 AND ?1 || '~' LIMIT 9",
        (prefix,),
    )
    found = [str(value) for (value,) in rows if prefix]
    if len(found) > 1:
        raise _ambiguous(prefix, found)
    return found[0] if found else None


def _unknown(reference: str, alike: Sequence[str] = ()) -> UsageError:
    hint = f" Some are named {', '.join(map(one_line, alike))}." if alike else ""
    text = f"No task {one_line(reference)!r}.{hint} {LIST_HISTORY} lists them."
    return UsageError(text, "unknown_task")


def _ambiguous(reference: str, candidates: Sequence[str]) -> UsageError:
    listed = ", ".join(candidates[:5]) + (" and more" if len(candidates) > 5 else "")
    return UsageError(f"{one_line(reference)!r} is ambiguous: {listed}. Give the whole id.")
