"""The supervisor's socket: one `Caller` for each client, one asyncio task for each command."""

import asyncio
import contextlib
import functools
import inspect
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType
from typing import Any

import aiofiles.os
from pydantic import ValidationError

from sandtower import __version__
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.protocol import wire
from sandtower.protocol.commands import Command, GetStatus, Shutdown
from sandtower.protocol.streams import ByteStream
from sandtower.supervisor.broadcast import Listener
from sandtower.supervisor.errors import internal_error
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
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.supervisor import Supervisor

log = logging.getLogger(__name__)

Handler = Callable[..., Awaitable[Any]]


def _routes(*modules: ModuleType) -> dict[str, tuple[type[Command[Any]], Handler]]:
    """A handler is a function named `on_...`. Its `command` parameter's type names its command."""
    found = {}
    for module in modules:
        for name, handler in inspect.getmembers(module, inspect.iscoroutinefunction):
            if name.startswith("on_"):
                command = inspect.get_annotations(handler)["command"]
                found[command.__name__] = command, handler
    return found


_ROUTES = _routes(cleanup, control, decisions, files, queries, shell, starting, system)
_IN_ANY_PROTOCOL = (GetStatus.__name__, Shutdown.__name__)


@contextlib.asynccontextmanager
async def listening(supervisor: Supervisor) -> AsyncIterator[None]:
    """Take new clients for the length of the block. Those that have come are served on."""
    path = supervisor.services.home.socket
    serve = functools.partial(_serve, supervisor)
    mask = os.umask(0o177)
    try:
        server = await asyncio.start_unix_server(serve, path, backlog=512)
    finally:
        os.umask(mask)
    try:
        yield
    finally:
        server.close()
        with contextlib.suppress(FileNotFoundError):
            await aiofiles.os.remove(path)


async def _serve(
    supervisor: Supervisor, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    services, listener = supervisor.services, Listener(writer)
    welcome = wire.Welcome(version=__version__, pid=os.getpid(), protocol=wire.PROTOCOL)
    writer.write(wire.frame(wire.Kind.HELLO, welcome.model_dump_json().encode()))
    services.broadcaster.listeners.add(listener)
    try:
        with contextlib.suppress(asyncio.IncompleteReadError, OSError, ValidationError):
            _, _, body = await wire.read_frame(reader)
            hello = wire.Hello.model_validate_json(body)
            services.link.offer(hello)
            with contextlib.closing(Caller(supervisor, hello, listener)) as caller:
                await _converse(reader, caller)
    finally:
        services.broadcaster.listeners.discard(listener)
        writer.close()


async def _converse(reader: asyncio.StreamReader, caller: Caller) -> None:
    while True:
        kind, call, body = await wire.read_frame(reader)
        if kind == wire.Kind.COMMAND:
            # Made now, since the very next frame may be for it.
            caller.streams[call] = ByteStream(caller.listener.send, call)
            # A command that has begun is carried through, even if its client goes.
            caller.services.background.start(_answer(caller, call, body))
        elif stream := caller.streams.get(call):
            stream.deliver(kind, body)


async def _answer(caller: Caller, call: int, body: bytes) -> None:
    name, _, fields = body.partition(b" ")
    try:
        reply = await _carry_out(caller, name.decode(), fields, caller.streams[call])
        frame = wire.frame(wire.Kind.REPLY, reply, call)
    except Exception as error:
        if not isinstance(error, SandtowerError):
            log.exception("command %s", name)
            error = internal_error(error)
        failure = wire.Failure.of(error).model_dump_json().encode()
        frame = wire.frame(wire.Kind.FAILURE, failure, call)
    del caller.streams[call]
    caller.listener.send(frame)


async def _carry_out(caller: Caller, name: str, fields: bytes, stream: ByteStream) -> bytes:
    understood = caller.hello.protocol == wire.PROTOCOL or name in _IN_ANY_PROTOCOL
    if not understood or name not in _ROUTES:
        raise wire.mismatch(__version__, wire.PROTOCOL, caller.hello.protocol)
    command_type, handler = _ROUTES[name]
    if command_type.changes and caller.hello.read_only:
        raise SandtowerError("This session is read-only, and can change nothing.", "read_only")
    try:
        command = command_type.model_validate_json(fields)
    except ValidationError as error:
        # Not the error's own text, which would repeat the input and any credentials in it.
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    if command_type.streams:
        result = await handler(caller, command, stream)
    else:
        result = await handler(caller, command)
    # A supervisor that is leaving would be gone before the flush, and the reply with it.
    if command_type.changes and command_type is not Shutdown:
        try:
            await caller.services.journal.flush()
        except SandtowerError as error:
            text = f"That was carried out, but a power cut could undo it. {error}"
            raise SandtowerError(text, error.code) from error
    return wire.replies(command_type).dump_json(result)
