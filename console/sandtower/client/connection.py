"""One connection to the supervisor: commands go down, replies and pushes come up."""

import asyncio
import contextlib
import functools
import getpass
import itertools
import os
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Self, TypeVar, cast

from sandtower.client.launch import reach
from sandtower.core.errors import SandtowerError
from sandtower.core.racing import Background
from sandtower.protocol import wire
from sandtower.protocol.commands import Command
from sandtower.protocol.parsing import collector_paused
from sandtower.protocol.pushes import Push
from sandtower.protocol.streams import ByteStream
from sandtower.settings.backend import choose_backend
from sandtower.settings.home import Home

R = TypeVar("R")

_NOT_FOR_CHILDREN: weakref.WeakSet[asyncio.StreamWriter] = weakref.WeakSet()


class Disconnected(SandtowerError):
    """The connection closed before the reply came."""

    code = "disconnected"

    def __init__(self) -> None:
        super().__init__("The supervisor has gone. `sandtower ps --all` shows where tasks stand.")


class Connection:
    """A client's socket to the supervisor of one home. `open` makes one."""

    def __init__(
        self,
        writer: asyncio.StreamWriter,
        welcome: wire.Welcome,
        whole: bool,
        open_again: "Callable[[], Awaitable[Connection]]",
    ) -> None:
        self.supervisor = welcome
        self.open_again = open_again  # a new connection like this one
        self._whole = whole
        self._writer = writer
        self._calls = itertools.count(1)
        self._replies: dict[int, asyncio.Future[bytes]] = {}
        self._streams: dict[int, ByteStream] = {}
        self._pushes: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._closed = asyncio.Event()
        self._reading = Background()

    @classmethod
    async def open(
        cls,
        home: Home,
        *,
        via: str = "cli",
        start: bool = True,
        read_only: bool = False,
        any_version: bool = False,
        whole: bool = False,
    ) -> Self:
        """Connect, starting a supervisor if need be. With `start=False`, NotRunning instead.

        With `whole`, each command is sent as one that asks for whole tasks and requests.
        """
        reader, writer, welcome = await reach(home, start)
        if welcome.protocol != wire.PROTOCOL and not any_version:
            writer.close()
            raise wire.mismatch(welcome.version, welcome.protocol, wire.PROTOCOL)
        hello = _hello(home, via, read_only)
        writer.write(wire.frame(wire.Kind.HELLO, hello.model_dump_json().encode()))
        again = functools.partial(cls.open, home, via=via, read_only=read_only, whole=whole)
        connection = cls(writer, welcome, whole, again)
        connection._reading.start(connection._read(reader))
        return connection

    async def call(self, command: Command[R]) -> R:
        return await self._call(command, next(self._calls))

    @contextlib.asynccontextmanager
    async def stream(
        self, command: Command[R]
    ) -> AsyncIterator[tuple[ByteStream, asyncio.Future[R]]]:
        """The command's byte stream, and the reply that follows it. Leaving early hangs up."""
        call = next(self._calls)
        stream = self._streams[call] = ByteStream(self._send, call)
        try:
            async with Background() as calling:
                reply = calling.start(self._call(command, call))
                reply.add_done_callback(lambda _: stream.close())
                yield stream, reply
        finally:
            del self._streams[call]
            self._send(wire.frame(wire.Kind.HANG_UP, b"", call))

    async def pushes(self) -> AsyncIterator[Push]:
        """Everything pushed since Attach, in order. Raises Disconnected when the socket closes."""
        while (body := await self._pushes.get()) is not None:
            yield wire.pushes().validate_json(body)
        self._pushes.put_nowait(None)
        raise Disconnected

    def keep_from_children(self) -> None:
        """Keep a forked child from holding the socket open, which would hide this process's end."""
        _NOT_FOR_CHILDREN.add(self._writer)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    async def closed(self) -> None:
        await self._closed.wait()

    async def close(self) -> None:
        self._writer.close()
        self._hang_up()
        await self._reading.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, command: Command[R], call: int) -> R:
        if self._closed.is_set():
            raise Disconnected
        if self._whole:
            command = command.model_copy(update={"whole": True})
        frames = b"".join(wire.command_frames(command, call, self.supervisor.longest_message))
        self._replies[call] = asyncio.get_running_loop().create_future()
        try:
            self._send(frames)
            reply = await self._replies[call]
        finally:
            del self._replies[call]
        with collector_paused():
            return cast(R, wire.replies(type(command)).validate_json(reply))

    def _send(self, frame: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    self._deliver(*await _read_whole(reader))
        finally:
            self._hang_up()

    def _deliver(self, kind: int, call: int, body: bytes) -> None:
        if kind == wire.Kind.PUSH:
            self._pushes.put_nowait(body)
        elif kind in (wire.Kind.PIECE, wire.Kind.TAKEN):
            if stream := self._streams.get(call):
                stream.deliver(kind, body)
        elif (reply := self._replies.get(call)) and not reply.done():
            if kind == wire.Kind.FAILURE:
                reply.set_exception(wire.Failure.model_validate_json(body).error())
            else:
                reply.set_result(body)

    def _hang_up(self) -> None:
        self._closed.set()
        self._pushes.put_nowait(None)
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(Disconnected())


def _let_go_in_child() -> None:
    """The number stays taken, since the child's copy of the socket object still has it."""
    with Path(os.devnull).open("rb") as nothing:
        for writer in _NOT_FOR_CHILDREN:
            if not writer.is_closing():
                os.dup2(nothing.fileno(), writer.get_extra_info("socket").fileno(), False)


os.register_at_fork(after_in_child=_let_go_in_child)


async def _read_whole(reader: asyncio.StreamReader) -> tuple[int, int, bytes]:
    parts = []
    while True:
        kind, call, body = await wire.read_frame(reader, wire.LONGEST_PART)
        parts.append(body)
        if kind != wire.Kind.PART:
            return kind, call, b"".join(parts)


def _hello(home: Home, via: str, read_only: bool) -> wire.Hello:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    name, target, problem = "", None, None
    try:
        choice = choose_backend(home, os.environ)
        name = choice.name
        target = choice.locate(os.environ)
    except SandtowerError as error:  # which stops only the commands that need a back end
        problem = str(error)
    return wire.Hello(
        by=f"{user} ({via})",
        protocol=wire.PROTOCOL,
        read_only=read_only,
        backend=name,
        target=target,
        target_error=problem,
    )
