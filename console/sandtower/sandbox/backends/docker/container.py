"""One sandbox's container at the engine."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import IO, Any, TypeVar

from docker.errors import APIError, NotFound

from sandtower.core.errors import (
    BackendUnavailable,
    SandboxKilled,
    SandboxLost,
    SandtowerError,
)
from sandtower.core.readings import Image, Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.api import Counters, InsideView, Paused, Role
from sandtower.sandbox.backends.docker import archives, hardening, readback
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.entrance import Entrance
from sandtower.sandbox.backends.docker.shell import DockerShell
from sandtower.sandbox.backends.docker.stats import follow_stats, read_stats
from sandtower.sandbox.backends.docker.streams import EngineStream
from sandtower.sandbox.backends.limits import require_room

T = TypeVar("T")

_log = logging.getLogger(__name__)
_GONE = "The sandbox's container was stopped or removed from outside, or it ran out of memory."
_CONFLICT, _NOT_FOUND = 409, 404


class DockerContainer:
    """Implements `api.Container`, `Pausable`, `Resizable` and `Metered`."""

    def __init__(self, engine: Engine, name: str, image: Image, lifeline: EngineStream) -> None:
        self.name = name
        self.lifeline = lifeline
        self._engine = engine
        self._image = image
        self._entrance = Entrance(engine)
        self._gvisor = False  # known once it has been read back

    async def spawn(self, argv: Sequence[str], role: Role) -> EngineStream:
        _, stream = await self._exec(argv, role, {}, terminal=False)
        return stream

    async def spawn_shell(
        self, argv: Sequence[str], role: Role, environment: Mapping[str, str], terminal: bool
    ) -> DockerShell:
        execution, stream = await self._exec(argv, role, environment, terminal)
        return DockerShell(self._engine, execution, stream, terminal)

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        with _explained():
            await self._engine.call(archives.put, self._engine.api, self.name, tar)

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        with _explained():
            return await self._engine.call(archives.read, self._engine.api, self.name, consume)

    async def read_back(self, spec: SandboxSpec, inside: InsideView) -> Receipt:
        evidence = readback.Evidence(await self._inspect(), inside)
        self._gvisor = evidence.gvisor
        return Receipt(
            image=self._image.reference,
            digest=evidence.inspected["Image"],
            runtime=evidence.inspected["HostConfig"].get("Runtime") or "runc",
            checks=readback.checks(spec, evidence),
        )

    async def lost(self) -> SandboxLost:
        try:
            await self._engine.ping()
            killed = await self._engine.call(self._was_killed)
        except (APIError, RuntimeError) as error:  # the latter once the engine is closed
            raise self._engine.unavailable(error) from error
        if killed:
            return SandboxKilled("The sandbox was stopped or removed from outside.")
        return SandboxLost(_GONE)

    async def remove(self) -> None:
        await remove_container(self._engine, self.name)

    async def set_frozen(self, frozen: bool) -> None:
        api = self._engine.api
        try:
            with _explained():
                if frozen:
                    async with self._entrance.shut():
                        await self._engine.call(api.pause, self.name)
                else:
                    await self._engine.call(api.unpause, self.name)
        except SandtowerError:
            if await self.is_frozen() != frozen:
                raise

    async def is_frozen(self) -> bool:
        return bool((await self._inspect())["State"]["Paused"])

    async def resize(self, spec: SandboxSpec) -> None:
        await self._require_room(spec.memory)
        # The SDK's own call cannot change these CPU and process limits.
        path, body = f"/containers/{self.name}/update", hardening.resources(spec)
        with _explained():
            await self._engine.call(self._engine.api.send_request, "POST", path, json=body)

    def meter(self) -> AsyncIterator[Counters] | None:
        return follow_stats(self._engine, self.name) if self._gvisor else None

    async def _require_room(self, memory: int) -> None:
        if memory >= ((await self._inspect())["HostConfig"]["Memory"] or math.inf):
            return
        with _explained():
            used = (await read_stats(self._engine, self.name)).memory or 0
        require_room(used, memory)

    async def _inspect(self) -> Mapping[str, Any]:
        with _explained():
            return dict(await self._engine.call(self._engine.api.inspect_container, self.name))

    async def _exec(
        self, argv: Sequence[str], role: Role, environment: Mapping[str, str], terminal: bool
    ) -> tuple[str, EngineStream]:
        """The exec's id, and its stream."""
        with _explained():
            made = await self._engine.call(
                self._engine.api.exec_create,
                self.name,
                list(argv),
                stdin=True,
                tty=terminal,
                user=hardening.user_of(role),
                environment=dict(environment),
            )
            path = f"/exec/{made['Id']}/start"
            async with self._entrance.entering(made["Id"]):
                stream = await EngineStream.open(self._engine, "POST", path, {"Tty": terminal})
            return made["Id"], stream

    def _was_killed(self) -> bool:
        api = self._engine.api
        # The engine's own clock, since it waits for an `until` that lies in its future.
        now = math.ceil(datetime.fromisoformat(api.info()["SystemTime"]).timestamp())
        filters = {"container": self.name, "event": "kill"}
        return bool(list(api.events(since=1, until=now, filters=filters)))


async def remove_container(engine: Engine, name: str) -> None:
    """Wait until a container and its volume are gone, or the engine is. Never raises."""
    try:
        await force_removal(engine, name)
    except (APIError, BackendUnavailable, RuntimeError) as error:
        _log.info("Left %s to its lifeline and the reaper: %s", name, error)


async def force_removal(engine: Engine, name: str) -> None:
    """Returns once the container has gone, whoever removed it."""
    with contextlib.suppress(NotFound):
        try:
            await engine.call(engine.api.remove_container, name, v=True, force=True)
        except APIError as error:
            if error.status_code != _CONFLICT:  # which means that it is already on its way
                raise
            await engine.call(engine.api.wait, name, timeout=60, condition="removed")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        words = explain(error)
        if error.status_code == _CONFLICT and "is paused" in words:
            raise Paused from error
        if error.status_code == _NOT_FOUND or "is not running" in words:
            raise SandboxLost(_GONE) from error
        raise SandtowerError(f"Docker refused: {words}.", "sandbox") from error
