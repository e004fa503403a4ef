"""A task's pictures, read through the supervisor's socket."""

import asyncio

from sandtower.client.connection import Connection, Disconnected
from sandtower.client.files import read_blobs
from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import MOST_BYTES, Picture
from sandtower.core.state import Task
from sandtower.protocol.commands import GetEvents

_PAGE = 200


async def pictures_of(connection: Connection, task: Task) -> list[Picture]:
    """All that its checkpoints have named, oldest first."""
    found: list[Picture] = []
    before = task.seq + 1
    while len(found) < task.pictures:
        page = await connection.call(GetEvents(task=task.id, before=before, limit=_PAGE))
        if not page:
            break
        found[:0] = [one for e in page if isinstance(e, ev.Checkpointed) for one in e.pictures]
        before = page[0].seq
    return found


async def read_picture(connection: Connection, picture: Picture) -> bytes:
    """The file's own bytes, which are untrusted."""
    if picture.refusal:
        raise SandtowerError(picture.refusal)
    try:
        return await read_blobs(connection, [picture.blob], MOST_BYTES)
    except Disconnected:
        raise
    except SandtowerError as error:
        raise SandtowerError("The store no longer has this image.", error.code) from error


async def read_as_png(
    connection: Connection, picture: Picture, longest: int | None = None
) -> bytes:
    """A PNG of our own making, which is safe to hand to another program."""
    return await asyncio.to_thread(_reencode, await read_picture(connection, picture), longest)


def _reencode(data: bytes, longest: int | None) -> bytes:
    from sandtower.client.images import reencode

    return reencode(data, longest)
