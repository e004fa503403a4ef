"""The supervisor's socket: one session for each client, one task for each command."""

import asyncio
import contextlib
import logging
import os

from pydantic import ValidationError

from sandtower import __version__
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.text import one_line, well_formed
from sandtower.protocol import wire
from sandtower.protocol.streams import ByteStream
from sandtower.supervisor.handlers import (
    cleanup,
    control,
    decisions,
    files,
    queries,
    shell,
    starting,
    system,
)
from sandtower.supervisor.handlers.session import Session, routes
from sandtower.supervisor.hub import Listener
from sandtower.supervisor.supervisor import Supervisor

log = logging.getLogger(__name__)

_ROUTES = routes(cleanup, control, decisions, files, queries, shell, starting, system)


class Server:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._answering: set[asyncio.Task[None]] = set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        services, listener = self._supervisor.services, Listener(writer)
        welcome = wire.Welcome(version=__version__, pid=os.getpid(), protocol=wire.PROTOCOL)
        writer.write(wire.frame(wire.Kind.HELLO, welcome.model_dump_json().encode()))
        services.hub.listeners.add(listener)
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, OSError, ValidationError):
                hello = wire.Hello.model_validate_json((await wire.read_frame(reader))[2])
                services.link.offer(hello)
                await self._converse(reader, Session(self._supervisor, hello, listener))
        finally:
            services.hub.listeners.discard(listener)
            writer.close()

    async def _converse(self, reader: asyncio.StreamReader, session: Session) -> None:
        try:
            while True:
                kind, call, body = await wire.read_frame(reader)
                if kind != wire.Kind.COMMAND:
                    if stream := session.streams.get(call):
                        stream.deliver(kind, body)
                    continue
                session.streams[call] = ByteStream(session.listener.send, call)
                # A command that has begun is carried through, even if its client goes.
                answering = asyncio.create_task(_answer(session, call, body))
                self._answering.add(answering)
                answering.add_done_callback(self._answering.discard)
        finally:
            session.hang_up()


async def _answer(session: Session, call: int, body: bytes) -> None:
    name, _, fields = body.partition(b" ")
    try:
        frame = wire.frame(
            wire.Kind.REPLY, await _carry_out(session, name.decode(), fields, call), call
        )
    except Exception as error:
        if not isinstance(error, SandtowerError):
            log.exception("command %s", name)
            text = f"Sandtower failed: {one_line(repr(error))}. The supervisor's log has more."
            error = SandtowerError(well_formed(text), "internal")
        failure = wire.Failure.of(error).model_dump_json().encode()
        frame = wire.frame(wire.Kind.FAILURE, failure, call)
    del session.streams[call]
    session.listener.send(frame)


async def _carry_out(session: Session, name: str, fields: bytes, call: int) -> bytes:
    command_type, handler = _ROUTES[name]
    if command_type.changes and session.hello.read_only:
        raise SandtowerError("This session is read-only, and can change nothing.", "read_only")
    try:
        command = command_type.model_validate_json(fields)
    except ValidationError as error:
        # Not the error's own text, which would repeat the input and any credentials in it.
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    stream = [session.streams[call]] if command.streams else []
    return wire.replies(command_type).dump_json(await handler(session, command, *stream))
