"""The host's end of the wardens, each of which runs one block, and the spare that waits ahead."""

import asyncio
import contextlib
import itertools
from typing import Annotated

from pydantic import Field, TypeAdapter

from sandtower.core.model import Model
from sandtower.core.racing import Background, first_of
from sandtower.core.spec import Language
from sandtower.sandbox.api import WORKSPACE, Channel
from sandtower.sandbox.guest.layout import CELL_END, GAP, OUTPUT, SCRIPTS
from sandtower.sandbox.runtime import users
from sandtower.sandbox.runtime.handle import ContainerHandle
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import Program, ProgramFailed

_NUMBER = TypeAdapter(Annotated[int, Field(ge=0, lt=1 << 60)])
_ATTEMPTS = 4
_SPARE_PATIENCE = 1.0
_FRESH_PATIENCE = 30.0


class _Hello(Model):
    pid: int
    status: str


class _CellEnd(Model):
    exit_code: Annotated[int, Field(ge=0, lt=256)]
    parsed: bool


class WardenClient:
    """Talks to the warden of one block, whose processes all have the group id `group`."""

    def __init__(self, channel: Channel, group: int) -> None:
        self.group = group
        self.pid = 0
        self.status = ""
        self.output: Output | None = None
        self.exit_code: int | None = None
        self.parsed = True  # whether a kernel could parse its latest cell
        self.program = Program(channel, self._hear)
        self._exited = asyncio.Event()

    def listen(self, output: Output) -> None:
        """For a block that is about to start."""
        self.output, self.exit_code, self.parsed = output, None, True
        self._exited.clear()

    async def finished(self) -> None:
        """Wait until the block's main process or its cell has ended, or the warden has."""
        await first_of(self._exited.wait(), self.program.ended.wait())

    def script(self, language: Language) -> str:
        suffix = "py" if language == "python" else "sh"
        return f"{SCRIPTS}/block-{self.group - users.FIRST_BLOCK_GROUP + 1}.{suffix}"

    async def greet(self, patience: float) -> None:
        """Any block can kill or stop a warden that waits, though none can change it."""
        try:
            async with asyncio.timeout(patience):
                hello = await self.program.ask(_Hello, "hello")
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise ProgramFailed("it did not answer") from error
            raise
        self.pid, self.status = hello.pid, hello.status

    def close(self) -> None:
        self.output = None
        self.program.close()

    def _hear(self, kind: int, payload: bytes) -> None:
        if self.output is None:
            return
        if kind == OUTPUT:
            self.output.feed(payload)
        elif kind == GAP:
            self.output.skip(_NUMBER.validate_json(payload))
        elif not self._exited.is_set():
            if kind == CELL_END:
                end = _CellEnd.model_validate_json(payload)
                self.exit_code, self.parsed = end.exit_code, end.parsed
            else:
                self.exit_code = _NUMBER.validate_json(payload)
            self._exited.set()


_Preparing = asyncio.Task[WardenClient | None]


class Wardens:
    """Opens a sandbox's wardens, and keeps one ready for the next block."""

    def __init__(self, handle: ContainerHandle, background: Background) -> None:
        self._background = background
        self._handle = handle
        self._groups = itertools.count(users.FIRST_BLOCK_GROUP)
        self.spare: WardenClient | None = None  # the one that waits, once it is open
        self.stay_ahead = False  # whether the next is opened as soon as one is taken
        self._preparing: _Preparing | None = None

    async def open(self, group: int | None = None) -> WardenClient:
        """A new warden: for a new block, or to take over the group of one whose warden is gone."""
        group = group or next(self._groups)
        # At the process limit, the runtime's own threads may find no room.
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(ProgramFailed):
                return await self._open(group)
        return await self._open(group)

    def prepare(self) -> _Preparing:
        """Open the next block's warden now. It holds no code until it is taken."""
        self._preparing = self._preparing or self._background.start(self._open_spare(self.spare))
        return self._preparing

    def warm(self, environment: dict[str, str]) -> None:
        """Also have the spare start a Python, which stops short of its script."""

        def ask(_: object) -> None:
            if spare := self.spare:
                spare.program.send("warm", spare.script("python"), WORKSPACE, environment)

        self.prepare().add_done_callback(ask)

    async def take(self) -> WardenClient:
        if self._handle.needs_clearing:
            await self._handle.clear()
            self.spare = None
            return await self.open()
        preparing, spare = self._preparing, self.spare
        self._preparing = self.spare = None
        if self.stay_ahead:  # at once, so that a warden which is still opening holds up no other
            self.prepare()
        if preparing:
            try:
                await asyncio.wait([preparing])
            except asyncio.CancelledError:
                preparing.add_done_callback(_close_spare)
                raise
            spare = _spare_of(preparing)
        if spare:
            with contextlib.suppress(ProgramFailed):
                await spare.greet(_SPARE_PATIENCE)
                return spare
        return await self.open()

    async def open_first(self) -> WardenClient:
        """The first spare, whose failure means that the sandbox is of no use."""
        self.spare = await self.open()
        return self.spare

    async def _open_spare(self, spare: WardenClient | None) -> WardenClient | None:
        if self._handle.needs_clearing:  # which would end it
            return None
        with contextlib.suppress(ProgramFailed):  # `take` then tries afresh
            spare = spare or await self.open()
        if self._preparing is asyncio.current_task():  # or else it has been taken already
            self.spare = spare
        return spare

    async def _open(self, group: int) -> WardenClient:
        warden = WardenClient(await self._handle.spawn("warden", users.block_role(group)), group)
        warden.program.start(self._background, "warden")
        await warden.greet(_FRESH_PATIENCE)
        return warden


def _spare_of(preparing: _Preparing) -> WardenClient | None:
    return None if preparing.cancelled() or preparing.exception() else preparing.result()


def _close_spare(preparing: _Preparing) -> None:
    if spare := _spare_of(preparing):
        spare.close()
