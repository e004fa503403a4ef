"""Commands by which a client reads a task's files."""

import asyncio
import contextlib
from collections.abc import Iterator

from sandtower.protocol import commands as cmd
from sandtower.protocol.streams import PIECE_SIZE, ByteStream
from sandtower.supervisor.handlers.session import Session


async def on_hold(session: Session, command: cmd.HoldFiles) -> str:
    with contextlib.ExitStack() as held:
        store = held.enter_context(session.services.store.holding())
        task = session.ledger.find(command.task)
        snapshot = task.inputs if command.moment == "inputs" else task.snapshot
        store.keep(snapshot)
        run = session.run_of(task)
        if command.moment == "now" and run and run.attempt and run.attempt.lease.touched:
            snapshot = (await run.attempt.lease.snapshot(store)).snapshot
        session.hold(snapshot, held.pop_all())
    return snapshot


async def on_release(session: Session, command: cmd.ReleaseFiles) -> None:
    session.release(command.snapshot)


async def on_blobs(session: Session, command: cmd.ReadBlobs, stream: ByteStream) -> None:
    store = session.services.store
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
