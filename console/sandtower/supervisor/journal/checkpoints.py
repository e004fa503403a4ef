"""The checkpoints table."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from sandtower.teams.interface import Message


@dataclass(frozen=True)
class Checkpoint:
    turn: int
    snapshot: str
    messages: tuple[Message, ...] = ()
    heard: int = 0  # the last of the operator's messages that `messages` holds, by its event
    answer: str | None = None  # set if the turn was the task's last


def save(
    db: sqlite3.Connection, task: str, checkpoint: Checkpoint, previous: Sequence[Message]
) -> None:
    messages, kept = checkpoint.messages, 0
    while kept < min(len(messages), len(previous)) and messages[kept] == previous[kept]:
        kept += 1
    added = json.dumps([message.model_dump() for message in messages[kept:]])
    db.execute(
        "INSERT INTO checkpoints VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (
            task,
            checkpoint.turn,
            checkpoint.snapshot,
            kept,
            added,
            checkpoint.heard,
            checkpoint.answer,
        ),
    )


def load(db: sqlite3.Connection, task: str, turn: int | None = None) -> Checkpoint | None:
    """The latest checkpoint, or the one that finished `turn`.

    A kill or a failure adds a later one for the same turn, with the files as they were then.
    """
    messages: list[Message] = []
    found = None
    for number, snapshot, kept, added, heard, answer in db.execute(
        "SELECT turn, snapshot, kept, added, heard, answer FROM checkpoints WHERE task = ? "
        "ORDER BY id",
        (task,),
    ).fetchall():
        messages[kept:] = map(Message.model_validate, json.loads(added))
        if turn in (None, number):
            found = Checkpoint(number, snapshot, tuple(messages), heard, answer)
        if turn == number:
            break
    return found


def turns(db: sqlite3.Connection, task: str) -> list[int]:
    rows = db.execute("SELECT DISTINCT turn FROM checkpoints WHERE task = ? ORDER BY 1", (task,))
    return [turn for (turn,) in rows]
