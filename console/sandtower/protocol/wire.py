"""The frames on the supervisor's socket: each is a length, a kind, a call's id and a body."""

import asyncio
import functools
import struct
from enum import IntEnum
from typing import Any

from pydantic import TypeAdapter

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.model import Model
from sandtower.protocol.commands import Command
from sandtower.protocol.pushes import Push
from sandtower.sandbox.api import Target

# Raised whenever a client and a supervisor of different releases could misread each other. Whatever
# it is, the frames, `Welcome`, `Hello.by`, `GetStatus` and `Shutdown` stay readable, for upgrades.
PROTOCOL = 1

_HEADER = struct.Struct("!IBI")


class Kind(IntEnum):
    """What a frame holds."""

    HELLO = 1
    COMMAND = 2  # the body is the command's name, a space, and its JSON
    REPLY = 3
    FAILURE = 4
    PUSH = 5
    # For a command that has a byte stream, which ends with its reply or failure.
    PIECE = 6  # the body is a lane and its bytes
    TAKEN = 7  # the reader has taken one piece
    HANG_UP = 8  # the client wants no more


class Welcome(Model):
    """The supervisor's first message."""

    version: str
    pid: int
    protocol: int = 0


class Hello(Model):
    """The client's first message."""

    by: str  # who the audit trail names
    protocol: int = 0
    read_only: bool = False
    backend: str = ""  # the name of the back end that the client's environment means
    target: Target | None = None
    target_error: str | None = None  # why the client could not tell where that back end is


class Failure(Model):
    """An error on its way to a client."""

    message: str
    code: str
    usage: bool

    @classmethod
    def of(cls, error: SandtowerError) -> "Failure":
        return cls(message=str(error), code=error.code, usage=isinstance(error, UsageError))

    def error(self) -> SandtowerError:
        return (UsageError if self.usage else SandtowerError)(self.message, self.code)


def mismatch(version: str, supervisor: int, client: int) -> SandtowerError:
    return SandtowerError(
        f"The running supervisor is version {version} and speaks protocol {supervisor}, but this "
        f"command speaks {client}. "
        "Run `sandtower shutdown --drain`, then `sandtower resume --all`.",
        "version",
    )


def frame(kind: Kind, body: bytes, call: int = 0) -> bytes:
    return _HEADER.pack(len(body), kind, call) + body


async def read_frame(reader: asyncio.StreamReader) -> tuple[int, int, bytes]:
    """The next message's kind, id and body."""
    length, kind, call = _HEADER.unpack(await reader.readexactly(_HEADER.size))
    return kind, call, await reader.readexactly(length)


@functools.cache
def pushes() -> TypeAdapter[Push]:
    return TypeAdapter(Push)


@functools.cache
def replies(command: type[Command[Any]]) -> TypeAdapter[Any]:
    """The codec for the type that a command names as its reply."""
    bases = (base for base in command.mro() if issubclass(base, Command))
    arguments = (base.__pydantic_generic_metadata__["args"] for base in bases)
    return TypeAdapter(next(found[0] for found in arguments if found))
