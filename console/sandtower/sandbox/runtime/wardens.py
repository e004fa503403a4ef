"""The host's end of the wardens, each of which runs one block, and the spare that waits ahead."""

import asyncio
import contextlib
import itertools
from typing import Annotated

from pydantic import Field, TypeAdapter

from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model
from sandtower.core.racing import abandon
from sandtower.core.spec import Language
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.handle import Handle
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.guest.layout import GAP, OUTPUT, SCRIPTS
from sandtower.sandbox.runtime import users
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import Program, ProgramFailed

_NUMBER = TypeAdapter(Annotated[int, Field(ge=0, lt=1 << 60)])
_ATTEMPTS = 4
_SPARE_PATIENCE = 1.0
_FRESH_PATIENCE = 30.0


class _Hello(Model):
    pid: int
    status: str


class Warden:
    def __init__(self, stream: Stream, group: int) -> None:
        self.group = group
        self.pid = 0
        self.status = ""
        self.output: Output | None = None
        self.exit_code: int | None = None
        self.finished = asyncio.Event()  # the block's main process has ended, or the warden has
        self.program = Program(stream, "warden", self._hear)
        self.program.ended.add_done_callback(lambda _: self.finished.set())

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
        elif not self.finished.is_set():
            self.exit_code = _NUMBER.validate_json(payload)
            self.finished.set()


class Wardens:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._groups = itertools.count(users.FIRST_BLOCK_GROUP)
        self._spare: asyncio.Task[Warden] | None = None

    async def open(self, group: int | None = None) -> Warden:
        """A new warden: for a new block, or to take over the group of one whose warden is gone."""
        group = group or next(self._groups)
        # At the process limit, the runtime's own threads may find no room.
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(ProgramFailed):
                return await self._open(group)
        return await self._open(group)

    def prepare(self) -> asyncio.Task[Warden]:
        """Open the next block's exec now. It holds no code until it is taken."""
        self._spare = self._spare or asyncio.create_task(self.open())
        return self._spare

    @property
    def spare(self) -> Warden | None:
        """The one that waits, once it is open."""
        spare = self._spare
        opened = spare and spare.done() and not spare.cancelled() and not spare.exception()
        return spare.result() if spare and opened else None

    def warm(self, environment: dict[str, str]) -> None:
        """Also have the spare start a Python, which stops short of its script."""

        def ask(_: object) -> None:
            if spare := self.spare:
                spare.program.send("warm", spare.script("python"), WORKSPACE, environment)

        self.prepare().add_done_callback(ask)

    async def take(self) -> Warden:
        if self._spare:
            await asyncio.wait([self._spare])
        spare, self._spare = self._spare, None
        if spare:
            with contextlib.suppress(ProgramFailed, SandtowerError):
                await spare.result().greet(_SPARE_PATIENCE)
                return spare.result()
        return await self.open()

    def close(self) -> None:
        if self.spare:
            self.spare.close()
        if self._spare:
            abandon(self._spare)
        self._spare = None

    async def _open(self, group: int) -> Warden:
        warden = Warden(await self._handle.execute("warden", users.code_user(group)), group)
        await warden.greet(_FRESH_PATIENCE)
        return warden
