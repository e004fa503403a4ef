"""The checkpoints table."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandtower.models.memory import Memory
from sandtower.models.messages import Message


@dataclass(frozen=True)
class Checkpoint:
    """All that a task needs to go on after a turn: its conversation and its files."""

    turn: int
    snapshot: str
    messages: tuple[Message, ...] = ()
    heard: int = 0  # the last of the operator's messages that `messages` holds, by its event
    answer: str | None = None  # set if the turn was the task's last
    memory: Memory = field(default_factory=Memory)


def save(
    db: sqlite3.Connection, task: str, checkpoint: Checkpoint, previous: Sequence[Message]
) -> None:
    messages, kept = checkpoint.messages, 0
    while kept < min(len(messages), len(previous)) and messages[kept] == previous[kept]:
        kept += 1
    added = json.dumps([message.model_dump(exclude_defaults=True) for message in messages[kept:]])
    db.execute(
        "INSERT INTO checkpoints VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            task,
            checkpoint.turn,
            checkpoint.snapshot,
            kept,
            added,
            checkpoint.heard,
            checkpoint.answer,
            checkpoint.memory.model_dump_json(exclude_defaults=True),
        ),
    )


def load(db: sqlite3.Connection, task: str, turn: int | None = None) -> Checkpoint | None:
    """The latest checkpoint, or the one that finished `turn`.

    A kill or a failure adds a later one for the same turn, with the files as they were then.
    """
    messages: list[Message] = []
    found = None
    for number, snapshot, kept, added, heard, answer, memory in db.execute(
        "SELECT turn, snapshot, kept, added, heard, answer, memory FROM checkpoints "
        "WHERE task = ? ORDER BY id",
        (task,),
    ).fetchall():
        messages[kept:] = map(Message.model_validate, json.loads(added))
        if turn in (None, number):
            found = number, snapshot, heard, answer, memory
        if turn == number:
            break
    if found is None:
        return None
    number, snapshot, heard, answer, memory = found
    remembered = Memory.model_validate_json(memory)
    return Checkpoint(number, snapshot, tuple(messages), heard, answer, remembered)


def turns(db: sqlite3.Connection, task: str) -> list[int]:
    rows = db.execute("SELECT DISTINCT turn FROM checkpoints WHERE task = ? ORDER BY 1", (task,))
    return [turn for (turn,) in rows]
