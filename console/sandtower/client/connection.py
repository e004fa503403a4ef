"""One connection to the supervisor: commands go down, replies and pushes come up."""

import asyncio
import contextlib
import getpass
import itertools
import os
from collections.abc import AsyncIterator
from typing import Self, TypeVar, cast

from sandtower import __version__
from sandtower.client.launch import reach
from sandtower.core.errors import SandtowerError
from sandtower.protocol import wire
from sandtower.protocol.commands import Command
from sandtower.protocol.pushes import Push
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.settings.home import Home

R = TypeVar("R")


class Disconnected(SandtowerError):
    code = "disconnected"

    def __init__(self) -> None:
        super().__init__("The supervisor has gone. `sandtower ps --all` shows where tasks stand.")


class Connection:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, welcome: wire.Welcome
    ) -> None:
        self.supervisor = welcome
        self._writer = writer
        self._calls = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[bytes]] = {}
        self._pushes: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def open(
        cls,
        home: Home,
        *,
        via: str = "cli",
        start: bool = True,
        read_only: bool = False,
        any_version: bool = False,
    ) -> Self:
        """Connect, starting a supervisor if need be. With `start=False`, NotRunning instead."""
        reader, writer, welcome = await reach(home, start)
        if welcome.version != __version__ and not any_version:
            writer.close()
            raise SandtowerError(
                f"The running supervisor is version {welcome.version}, and this is {__version__}. "
                "Run `sandtower shutdown --drain`, then `sandtower resume --all`.",
                "version",
            )
        writer.write(wire.frame(wire.Kind.HELLO, _hello(via, read_only).model_dump_json().encode()))
        return cls(reader, writer, welcome)

    async def call(self, command: Command[R]) -> R:
        if self._reading.done():
            raise Disconnected
        body = f"{type(command).__name__} {command.model_dump_json()}".encode()
        call = next(self._calls)
        self._waiting[call] = asyncio.get_running_loop().create_future()
        try:
            self._writer.write(wire.frame(wire.Kind.COMMAND, body, call))
            reply = await self._waiting[call]
        finally:
            del self._waiting[call]
        return cast(R, wire.replies(type(command)).validate_json(reply))

    async def pushes(self) -> AsyncIterator[Push]:
        """Everything pushed since Attach, in order. Raises Disconnected when the socket closes."""
        while (body := await self._pushes.get()) is not None:
            yield wire.pushes().validate_json(body)
        self._pushes.put_nowait(None)
        raise Disconnected

    async def closed(self) -> None:
        await asyncio.wait([self._reading])

    async def close(self) -> None:
        self._reading.cancel()
        self._writer.close()
        await self.closed()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    self._deliver(*await wire.read_frame(reader))
        finally:
            self._pushes.put_nowait(None)
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(Disconnected())

    def _deliver(self, kind: int, call: int, body: bytes) -> None:
        if kind == wire.Kind.PUSH:
            self._pushes.put_nowait(body)
        elif (reply := self._waiting.get(call)) and not reply.done():
            if kind == wire.Kind.FAILURE:
                reply.set_exception(wire.Failure.model_validate_json(body).error())
            else:
                reply.set_result(body)


def _hello(via: str, read_only: bool) -> wire.Hello:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    by = f"{user} ({via})"
    try:
        return wire.Hello(by=by, read_only=read_only, engine=resolve_engine(os.environ))
    except SandtowerError as error:
        return wire.Hello(by=by, read_only=read_only, engine_error=str(error))
