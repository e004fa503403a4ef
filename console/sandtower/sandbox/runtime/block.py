"""One block, from the gate to its result."""

import asyncio
import contextlib
import time
from typing import Literal

from sandtower.core.blocks import Code, Execution, Outcome
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.racing import first_of, to_the_end
from sandtower.core.readings import Stack
from sandtower.sandbox.api import WORKSPACE, Paused
from sandtower.sandbox.runtime import inspection
from sandtower.sandbox.runtime.keeper import KeeperReading
from sandtower.sandbox.runtime.outcome import hit_process_limit, judge
from sandtower.sandbox.runtime.output import Output
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.stopping import SandboxParts, stop_group
from sandtower.sandbox.runtime.wardens import WardenClient

_Ending = Literal["exited", "timeout", "interrupted"]

_CLEARED = b"What earlier blocks left running was ended, as it is here before each block.\n"
_STACKS_SECONDS = 8.0
# How long the processes that a block left are watched: asleep, busy, and multiplying.
_ASLEEP, _BUSY, _MULTIPLYING = 0.05, 0.4, 5.0


class NoRoom(Exception):
    """The block could not start, for lack of processes or of memory."""


async def take_warden(parts: SandboxParts) -> WardenClient:
    """Waits out a pause."""
    while True:
        try:
            return await parts.wardens.take()
        except Paused:
            await asyncio.sleep(0.2)
        except ProgramFailed as error:
            if not await parts.handle.is_frozen():
                raise NoRoom(str(error)) from error


class BlockRun:
    """Runs one block in a process of its own, and tells why it ended."""

    def __init__(
        self, parts: SandboxParts, code: Code, environment: dict[str, str], output: Output
    ) -> None:
        self.warden: WardenClient | None = None
        self.script = ""
        self.spared: list[int] = []  # the processes of its group that are not its own
        self._parts = parts
        self._code = code
        self._environment = environment
        self._output = output
        self._interrupted = asyncio.Event()
        self._asking = asyncio.Lock()
        self._before: KeeperReading | None = None
        self._after: KeeperReading | None = None

    def interrupt(self) -> None:
        self._interrupted.set()

    async def run(self, clock: Stopwatch) -> Execution:
        try:
            return await self._run(clock)
        except (asyncio.CancelledError, NoRoom):
            with contextlib.suppress(SandtowerError):
                await to_the_end(self._stop())
            raise
        finally:
            self._release_warden()

    async def stacks(self) -> list[Stack]:
        with contextlib.suppress(ProgramFailed, TimeoutError):
            # One question at a time, as all answers come through one pipe.
            async with asyncio.timeout(_STACKS_SECONDS), self._asking:
                if self.warden:
                    dumps = await self.warden.program.ask(inspection.Dumps, "stacks")
                    return inspection.parse_stacks(dumps, self.script, self._parts.masker)
        return []

    async def _run(self, clock: Stopwatch) -> Execution:
        started, handle = time.monotonic(), self._parts.handle
        ending = await first_of(
            handle.failure(), self._execute(), self._interruption(), self._expiry(clock)
        )
        exit_code = self.warden.exit_code if self.warden else None
        if ending == "timeout" and exit_code is not None:
            ending = "exited"
        seconds, waited_out, stacks = time.monotonic() - started, clock.waited_out, []
        if ending == "timeout" and not handle.paused:
            stacks = await self.stacks()
        if self._after is None or exit_code is None or self._must_stop(exit_code):
            await to_the_end(self._stop())
        if ending == "exited" and exit_code is None:
            self._output.feed(b"\nThe process that carried this output was killed.\n")
        output, dropped = self._output.finish()
        outcome: Outcome = "interrupted" if ending == "interrupted" else "timeout"
        if ending != "interrupted" and self._before and self._after:
            outcome = judge(exit_code, ending == "timeout", self._before, self._after, output)
        return Execution(
            outcome=outcome,
            exit_code=137 if ending == "exited" and exit_code is None else exit_code,
            output=output,
            dropped=dropped,
            seconds=seconds,
            stacks=tuple(stacks),
            waited_out=waited_out,
        )

    async def _interruption(self) -> _Ending:
        await self._interrupted.wait()
        return "interrupted"

    async def _expiry(self, clock: Stopwatch) -> _Ending:
        await clock.expired()
        return "timeout"

    async def _execute(self) -> _Ending:
        warden = await self._start()
        assert self._before
        await warden.finished()
        await self._watch_survivors(warden, self._before)
        return "exited"

    async def _start(self) -> WardenClient:
        if self._parts.handle.needs_clearing:
            await self._tell_of_clearing()
        self.warden = warden = await take_warden(self._parts)
        self.script, self.spared = warden.script(self._code.language), [warden.pid]
        warden.listen(self._output)
        self._before = await self._parts.keeper.begin(warden.group, self.script, self._code.code)
        order = (self.script, WORKSPACE, self._environment, self._output.limit)
        try:
            await warden.program.ask(type(None), "start", *order)
        except ProgramFailed as error:
            if not warden.program.ended.is_set():
                raise NoRoom(str(error)) from error
        return warden

    async def _tell_of_clearing(self) -> None:
        entries = await self._parts.handle.if_awake(self._parts.keeper.processes()) or []
        if any(inspection.role(entry, None) == "background" for entry in entries):
            self._output.feed(_CLEARED)

    def _release_warden(self) -> None:
        if self.warden:
            self.warden.close()

    async def _watch_survivors(self, warden: WardenClient, before: KeeperReading) -> None:
        """A fork bomb's main process may be gone before the bomb has reached the limit."""
        began = grew = time.monotonic()
        most = 0
        while True:
            self._after = await self._parts.keeper.after(warden.group, self.spared)
            survivors, now = self._after.survivors, time.monotonic()
            if len(survivors) > most:
                most, grew = len(survivors), now
            calm = now - grew > (_BUSY if {"R", "D"}.intersection(survivors) else _ASLEEP)
            settled = not survivors or calm or now - began > _MULTIPLYING
            if settled or hit_process_limit(before, self._after):
                return
            await asyncio.sleep(0.03)

    def _must_stop(self, exit_code: int) -> bool:
        """Whether what the block left running goes too. A server that it started stays."""
        if not (self._before and self._after and self._after.survivors):
            return False
        cause = judge(exit_code, False, self._before, self._after, "")
        return self._interrupted.is_set() or cause == "pids" or (cause == "oom" and exit_code != 0)

    async def _stop(self) -> None:
        if self.warden:
            self._after = await stop_group(self._parts, self.warden.group, self.warden)
