"""A container as the runtime holds it: whether it is still usable, and whether it is paused."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, NoReturn, TypeVar

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import to_the_end
from sandtower.sandbox.api import Channel, Clearable, Container, Pausable, Role
from sandtower.sandbox.runtime import programs

T = TypeVar("T")

_ANSWER_SECONDS = 5.0


class ContainerHandle:
    """Remembers a container's first fault, so that every later use fails at once, and alike."""

    def __init__(self, container: Container) -> None:
        self.paused = False  # by Sandtower; the back end may know better
        # Resolves, with the cause, at a fault that was not expected.
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._container = container
        self._pausable = container if isinstance(container, Pausable) else None
        self._fault: SandtowerError | None = None
        self._failed = asyncio.Event()
        self._pausing = asyncio.Lock()

    @property
    def needs_clearing(self) -> bool:
        """Whether an earlier block's process could reach into a later block's."""
        return isinstance(self._container, Clearable) and not self._container.keeps_groups_apart

    async def clear(self) -> None:
        with self.using() as container:
            assert isinstance(container, Clearable)
            await container.clear()

    def fail(self, fault: SandtowerError, *, expected: bool = False) -> None:
        if self._fault is None:
            self._fault = fault
            self._failed.set()
            if not expected and not self.lost.done():
                self.lost.set_result(str(fault))

    def check(self) -> None:
        if self._fault:
            raise type(self._fault)(str(self._fault))

    async def failure(self) -> NoReturn:
        """Wait for the fault, and raise it."""
        while True:
            await self._failed.wait()
            self.check()

    @contextlib.contextmanager
    def using(self) -> Iterator[Container]:
        self.check()
        try:
            yield self._container
        except SandtowerError as error:
            if isinstance(error, SandboxLost):
                self.fail(error)
            self.check()
            raise

    async def spawn(self, title: str, role: Role) -> Channel:
        """Start a process that waits for `programs.load`."""
        with self.using() as container:
            return await container.spawn(programs.command(title), role)

    async def give_up(self, fault: SandboxLost) -> NoReturn:
        self.fail(fault)
        await self._container.remove()
        await self.failure()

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
        async with self._pausing:
            await self._set_frozen(paused)
            self.paused = paused

    async def is_frozen(self) -> bool:
        """Whether it is really paused, whoever paused it."""
        with self.using():
            return self._pausable is not None and await self._pausable.is_frozen()

    async def frozen_and_meant(self) -> tuple[bool, bool]:
        """Whether it is paused, and whether Sandtower means it to be, at one and the same time."""
        async with self._pausing:
            return await self.is_frozen(), self.paused

    @contextlib.asynccontextmanager
    async def thawed(self) -> AsyncIterator[None]:
        """Let a paused container run for a moment, whoever paused it."""
        async with self._pausing:
            frozen = await self.is_frozen()
            if frozen:
                await self._set_frozen(False)
            try:
                yield
            finally:
                if frozen and self._fault is None:
                    await self._set_frozen(True)

    @contextlib.asynccontextmanager
    async def frozen(self) -> AsyncIterator[None]:
        """Hold a container still for a moment, if its back end can."""
        async with self._pausing:
            freezes = self._pausable is not None and not await self.is_frozen()
            try:
                if freezes:
                    await to_the_end(self._set_frozen(True))
                yield
            finally:
                if freezes and self._fault is None:
                    await to_the_end(self._set_frozen(False))

    async def _set_frozen(self, frozen: bool) -> None:
        if self._pausable is None:
            raise SandtowerError("This back end cannot pause a sandbox.", "unsupported")
        with self.using():
            await self._pausable.set_frozen(frozen)
