"""Reading a task's journalled events, a page at a time."""

from collections.abc import AsyncIterator

from sandtower.client.connection import Connection
from sandtower.core.events import Event
from sandtower.protocol.commands import GetEvents

_PAGE = 200


async def pages(connection: Connection, task: str, after: int = 0) -> AsyncIterator[list[Event]]:
    while page := await connection.call(GetEvents(task=task, after=after, limit=_PAGE)):
        yield page
        after = page[-1].seq
