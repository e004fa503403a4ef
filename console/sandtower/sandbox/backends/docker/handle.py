"""One container at the engine: its life, its pauses, and what a failed call on it means."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from typing import Any, NoReturn, ParamSpec, TypeVar

from docker.errors import APIError

from sandtower.core.errors import EngineUnavailable, SandboxLost, SandtowerError
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.runtime import programs

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)
_ANSWER_SECONDS = 5.0
_GONE = "The sandbox's container was stopped or removed from outside, or it ran out of memory."


class Paused(SandtowerError):
    code = "paused"

    def __init__(self) -> None:
        super().__init__("The sandbox is paused. Unpause it first.")


class Handle:
    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        self.paused = False  # by Sandtower; the engine may know better
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._fault: SandtowerError | None = None
        self._failed = asyncio.Event()
        self.pausing = asyncio.Lock()

    def fail(self, fault: SandtowerError, *, expected: bool = False) -> None:
        """From now on, every use raises `fault`."""
        if self._fault is None:
            self._fault = fault
            self._failed.set()
            if not expected and not self.lost.done():
                self.lost.set_result(str(fault))

    def check(self) -> None:
        if self._fault:
            raise type(self._fault)(str(self._fault))

    async def failure(self) -> NoReturn:
        while True:
            await self._failed.wait()
            self.check()

    async def lifeline_broke(self) -> None:
        if self._fault is None:
            try:
                await self.engine.ping()
            except EngineUnavailable as error:
                self.fail(error)
            except (APIError, RuntimeError) as error:  # the latter once the engine is closed
                self.fail(self.engine.unavailable(error))
            self.fail(SandboxLost(_GONE))

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._explained():
            return await self.engine.call(function, *args, **kwargs)

    async def inspect(self) -> Mapping[str, Any]:
        return dict(await self.call(self.engine.api.inspect_container, self.name))

    async def execute(self, title: str, user: str) -> Stream:
        """Start a process that waits for `programs.load`."""
        return (await self.spawn(programs.command(title), user))[1]

    async def spawn(
        self,
        command: list[str],
        user: str,
        environment: dict[str, str] | None = None,
        tty: bool = False,
    ) -> tuple[str, Stream]:
        """The exec's id, and its stream."""
        create = self.engine.api.exec_create
        made = await self.call(
            create, self.name, command, stdin=True, tty=tty, user=user, environment=environment
        )
        with self._explained():
            path = f"/exec/{made['Id']}/start"
            return made["Id"], await Stream.open(self.engine, "POST", path, {"Tty": tty})

    async def if_awake(self, question: Coroutine[Any, Any, T]) -> T | None:
        """A guest program's answer, or None if it is paused, stuck or gone."""
        with (
            contextlib.closing(question),
            contextlib.suppress(programs.ProgramFailed, TimeoutError),
        ):
            self.check()
            if not self.paused:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    return await question
        self.check()
        return None

    async def set_paused(self, paused: bool) -> None:
        async with self.pausing:
            await self._freeze(paused)
            self.paused = paused

    @contextlib.asynccontextmanager
    async def thawed(self) -> AsyncIterator[None]:
        """Let a paused container run for a moment, whoever paused it."""
        async with self.pausing:
            frozen = (await self.inspect())["State"]["Paused"]
            if frozen:
                await self._freeze(False)
            try:
                yield
            finally:
                if frozen and self._fault is None:
                    await self._freeze(True)

    async def remove(self) -> None:
        """Wait until the container and its volume are gone, or the engine is."""
        api = self.engine.api
        try:
            try:
                await self.engine.call(api.remove_container, self.name, v=True, force=True)
            except APIError as error:
                if error.status_code != 409:
                    raise
                await self.engine.call(api.wait, self.name, timeout=30, condition="removed")
        except (APIError, EngineUnavailable, RuntimeError) as error:
            if getattr(error, "status_code", None) != 404:
                _log.info("Left %s to its lifeline and the reaper: %s", self.name, error)

    async def _freeze(self, frozen: bool) -> None:
        api = self.engine.api
        try:
            await self.call(api.pause if frozen else api.unpause, self.name)
        except SandtowerError:
            if (await self.inspect())["State"]["Paused"] != frozen:
                raise

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except APIError as error:
            self.check()
            words = explain(error)
            if error.status_code == 409 and "is paused" in words:
                raise Paused from error
            if error.status_code == 404 or "is not running" in words:
                self.fail(SandboxLost(_GONE))
                self.check()
            raise SandtowerError(f"Docker refused: {words}.", "sandbox") from error
