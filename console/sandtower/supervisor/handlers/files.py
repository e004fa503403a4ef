"""Commands by which a client reads a task's files, and says what it did with them."""

import asyncio
import contextlib
from collections.abc import Iterator

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.protocol.streams import PIECE_SIZE, ByteStream
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import checkpoints


async def on_hold(caller: Caller, command: cmd.HoldFiles) -> str:
    with contextlib.ExitStack() as held:
        store = held.enter_context(caller.services.store.holding())
        task = caller.ledger.find(command.task)
        snapshot = task.inputs if command.moment == "inputs" else task.snapshot
        if command.turn is not None:
            snapshot = _after_turn(caller, task, command.turn)
        store.keep(snapshot)
        is_now = command.moment == "now" and command.turn is None
        if is_now and (live := caller.scheduler.live.get(task.id)):
            snapshot = await live.snapshot(store)
        elif is_now and (kept := caller.services.kept.get(task.id)):
            with contextlib.suppress(SandtowerError):  # as the task's error already says
                snapshot = await kept.snapshot(store)
        caller.hold(snapshot, held.pop_all())
    return snapshot


def _after_turn(caller: Caller, task: Task, turn: int) -> str:
    # The oldest checkpoint of each turn wins. A kill adds a later one, with unfinished work.
    finished = dict(caller.journal.query_now(checkpoints.snapshots, task.id))
    if turn == 0 and not task.spec.setup:
        return task.inputs
    if turn in finished:
        return finished[turn]
    if task.parent and 0 <= turn < min(finished, default=0):  # A fork's first turns are these.
        with contextlib.suppress(SandtowerError):
            return _after_turn(caller, caller.ledger.task(task.parent), turn)
        raise UsageError(f"The files of turn {turn} were pruned with the parent of {task.label}.")
    if turn == 0:
        return task.inputs
    raise UsageError(f"{task.label} has no turn {turn}: it has finished {task.turns}.")


async def on_record_apply(caller: Caller, command: cmd.RecordApply) -> None:
    task = caller.ledger.find(command.task)
    caller.ledger.emit(caller.intervention(task, "apply", command.text))


async def on_release(caller: Caller, command: cmd.ReleaseFiles) -> None:
    caller.release(command.snapshot)


async def on_blobs(caller: Caller, command: cmd.ReadBlobs, stream: ByteStream) -> None:
    store = caller.services.store
    chunks = (chunk for name in command.names for chunk in store.chunks(name))
    while piece := await asyncio.to_thread(_next_piece, chunks):
        await stream.write(piece)


def _next_piece(chunks: Iterator[bytes]) -> bytes:
    """Many small files share a piece, since each visit to a thread costs more than reading one."""
    piece = bytearray()
    for chunk in chunks:
        piece += chunk
        if len(piece) >= PIECE_SIZE:
            break
    return bytes(piece)
