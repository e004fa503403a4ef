"""The one stream to a pod's porter, which is opened again whenever it is cut."""

import asyncio
import contextlib
import functools
import itertools
import random
import time
from collections.abc import Mapping, Sequence
from typing import NoReturn

from sandtower.core.errors import BackendUnavailable, SandboxLost, SandtowerError
from sandtower.core.racing import first_of
from sandtower.core.text import one_line
from sandtower.core.units import MIB
from sandtower.sandbox.api import Role
from sandtower.sandbox.backends.kubernetes import programs
from sandtower.sandbox.backends.kubernetes.access.refusals import FORBIDDEN, explain
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiServer
from sandtower.sandbox.backends.kubernetes.access.streams import ExecStream
from sandtower.sandbox.backends.kubernetes.channels import PodChannel
from sandtower.sandbox.backends.kubernetes.guest.line import FrameLine, Garbled
from sandtower.sandbox.backends.kubernetes.guest.names import (
    BEAT,
    CLOSE,
    EXIT,
    GRACE,
    ORDER,
    OWNER,
    QUIT,
)
from sandtower.sandbox.backends.kubernetes.manifest import KEEPER_CONTAINER
from sandtower.sandbox.runtime import programs as runtime_programs

BEAT_SECONDS = 4.0
SILENCE = 10.0  # after which a stream counts as cut
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0
_HANDSHAKE_SECONDS = 15.0  # with the wait behind those of a whole fleet
_GOODBYE_SECONDS = 2.0
_LARGEST_ANSWER = 4 * MIB


class PodLink:
    """Carries any number of errands. Nothing moves unless `keep` is running."""

    def __init__(self, server: ApiServer, pod: str, caller: str = OWNER) -> None:
        self._server = server
        self._pod = pod
        self._caller = caller
        self._line = FrameLine()
        self._channels: dict[int, PodChannel] = {}
        self._numbers = itertools.count(1)
        self._has_news = asyncio.Event()
        self._hung_up = asyncio.Event()
        self._hung_up.set()
        self._heard_at = 0.0
        self._trouble = ""
        self._fault: SandtowerError | None = None

    async def keep(self, patience: float = GRACE) -> NoReturn:
        """Raises once the porter has not been heard for `patience` seconds."""
        self._heard_at, pause = time.monotonic(), _FIRST_PAUSE
        while (left := self._heard_at + patience - time.monotonic()) > 0:
            heard_at = self._heard_at
            try:
                async with asyncio.timeout(min(left, _HANDSHAKE_SECONDS)):
                    argv = runtime_programs.command("door")
                    stream = await self._server.execute(self._pod, KEEPER_CONTAINER, argv)
                self._trouble = await self._carry(stream)
            except (ApiRefusal, BackendUnavailable, TimeoutError) as error:
                self._trouble = str(error)
                # Once it has let us in, a refusal may pass, and the pod is worth waiting for.
                if (
                    isinstance(error, ApiRefusal)
                    and error.status == FORBIDDEN
                    and not self.has_answered
                ):
                    raise explain(error, "enter a pod") from error
            pause = min(2 * pause, _LONGEST_PAUSE) if self._heard_at == heard_at else _FIRST_PAUSE
            await asyncio.sleep(pause * random.uniform(0.5, 1))
        raise self.unreached()

    def unreached(self) -> SandboxLost:
        trouble = one_line(self._trouble, 300).rstrip(".")
        last = f" The last try gave: {trouble}." if trouble else ""
        return SandboxLost(f"Its pod could not be reached for too long.{last}")

    def order(self, as_code: bool, name: str, *arguments: object) -> PodChannel:
        """For the spawner of the code's container, or else for that of the keeper's."""
        if self._fault:
            raise type(self._fault)(str(self._fault))
        number = next(self._numbers)
        channel = self._channels[number] = PodChannel(functools.partial(self._say, number))
        self._say(number, ORDER, ascii((as_code, name, arguments)).encode())
        return channel

    def start(
        self,
        argv: Sequence[str],
        role: Role,
        environment: Mapping[str, str] | None = {},
        terminal: bool = False,
    ) -> PodChannel:
        """With None, it has its container's variables. No code may run beside such a process."""
        variables = None if environment is None else dict(environment)
        as_code = role.name not in ("keeper", "service")
        return self.order(as_code, "start", list(argv), role.group, variables, terminal)

    def run(
        self, role: Role, name: str, *arguments: object, environment: Mapping[str, str] | None = {}
    ) -> PodChannel:
        """Start one of the programs in `guest`."""
        channel = self.start(runtime_programs.command(name), role, environment)
        runtime_programs.load(channel, programs.program(name, *arguments))
        return channel

    async def result(self, channel: PodChannel, what: str) -> bytes:
        """All of an errand's output. Raises unless it has succeeded."""
        output = b""
        with contextlib.closing(channel):
            while len(output) < _LARGEST_ANSWER and (data := await channel.read()):
                output += data
        self.require_success(channel, what)
        return output

    def require_success(self, channel: PodChannel, what: str) -> None:
        if channel.exit_code is None and self._fault:
            raise type(self._fault)(str(self._fault))
        if channel.exit_code != 0:
            words = runtime_programs.last_line(channel.complaint)
            reason = words.rstrip(".") or "its process was killed"
            raise SandtowerError(f"The sandbox could not {what}: {reason}.", "sandbox")

    async def quit(self) -> None:
        """Have the pod end its processes now, if it can be told."""
        self._say(0, QUIT, b"")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hung_up.wait(), _GOODBYE_SECONDS)

    def fail(self, fault: SandtowerError) -> None:
        """End every errand with no exit code, and refuse new ones."""
        self._fault = self._fault or fault
        while self._channels:
            self._channels.popitem()[1].end()

    @property
    def has_answered(self) -> bool:
        return self._line.has_heard

    def _say(self, number: int, kind: int, payload: bytes) -> None:
        if kind == CLOSE:
            self._channels.pop(number, None)
        self._line.say(kind, number, payload)
        self._has_news.set()

    async def _carry(self, stream: ExecStream) -> str:
        """Returns the door's last words."""
        self._line.reconnect()
        self._hung_up.clear()
        try:
            with contextlib.suppress(Garbled):
                await first_of(self._read(stream), self._write(stream))
        finally:
            stream.close()
            self._hung_up.set()
        return runtime_programs.last_line(stream.complaint)

    async def _read(self, stream: ExecStream) -> None:
        while data := await self._read_in_time(stream):
            for kind, number, payload in self._line.hear(data):
                self._heard_at = time.monotonic()
                if kind != BEAT and (channel := self._channels.get(number)):
                    channel.hear(kind, payload)
                    if kind == EXIT:
                        del self._channels[number]

    async def _read_in_time(self, stream: ExecStream) -> bytes:
        # A pod that has never answered may still be starting, which a new exec would only slow.
        async with asyncio.timeout(SILENCE if self.has_answered else GRACE):
            return await stream.read()

    async def _write(self, stream: ExecStream) -> None:
        await stream.write(runtime_programs.loadable(programs.door(self._caller)))
        beat_at = time.monotonic()
        while True:
            if time.monotonic() >= beat_at + BEAT_SECONDS:
                beat_at = time.monotonic()
                self._line.beat()
            self._has_news.clear()
            if data := bytes(self._line.outbox):
                self._line.outbox.clear()
                await stream.write(data)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(beat_at + BEAT_SECONDS - time.monotonic()):
                    await self._has_news.wait()
