"""Telling a person why the throwaway sandbox that a command needs does not come."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NoReturn, TypeVar

from sandtower.cli import output
from sandtower.cli.invocation import Invocation
from sandtower.client.connection import Connection
from sandtower.core.holdups import describe_holdup
from sandtower.core.racing import Background
from sandtower.protocol.commands import Command, GetStatus

T = TypeVar("T")


@contextlib.asynccontextmanager
async def telling_of_holdups(connection: Connection) -> AsyncIterator[None]:
    async def tell() -> NoReturn:
        told, began = set(), time.time() - 1  # its command was sent a moment ago
        while True:
            await asyncio.sleep(1)
            for group in (await connection.call(GetStatus())).holdups:
                # One that was held up before this command began is another task's.
                if group.last.since >= began and group.last.kind not in told:
                    told.add(group.last.kind)
                    output.note(f"A sandbox is {describe_holdup(group.last)}.")

    async with Background() as telling:
        telling.start(tell())
        yield


async def send_for_sandbox(call: Invocation, command: Command[T]) -> T:
    """As `Invocation.send`, for a command that starts a sandbox."""
    call.require_writable()
    async with await call.connect() as connection, telling_of_holdups(connection):
        return await connection.call(command)
