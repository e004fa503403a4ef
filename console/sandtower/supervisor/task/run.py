"""One task from the moment it gets a slot until its sandbox is gone."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from sandtower.core import events as ev
from sandtower.core.budgets import out_of_time
from sandtower.core.errors import EngineUnavailable, SandboxLost, SandtowerError
from sandtower.core.racing import first_of
from sandtower.core.spec import Adjustment
from sandtower.core.text import one_line, well_formed
from sandtower.sandbox.api import Sandbox
from sandtower.sandbox.backends.docker.handle import Paused
from sandtower.sandbox.backends.docker.postmortem import was_killed
from sandtower.settings.adjust import adjusted
from sandtower.supervisor.journal import audit, samples
from sandtower.supervisor.task.attempt import Attempt
from sandtower.supervisor.task.context import Context, shutting_down

log = logging.getLogger(__name__)

_LOSSES = 3  # of a sandbox within one turn, before the task stops trying
_RESUMABLE = ("shutdown", "journal", "host_disk", "home")


@dataclass(frozen=True)
class Ending:
    state: ev.EndState
    answer: str | None = None
    error: SandtowerError | None = None


class Run:
    def __init__(self, context: Context, on_end: Callable[["Run"], None]) -> None:
        self.context = context
        self.attempt: Attempt | None = None
        self.closing = False
        self.changing = asyncio.Lock()  # held while the sandbox is changed or read back
        self._on_end = on_end
        self._stop: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._move = asyncio.Event()
        self._losses: list[int] = []
        self._leaving: asyncio.Task[None] | None = None
        self._living = asyncio.create_task(self._live())

    @property
    def sandbox(self) -> Sandbox | None:
        return self.attempt.lease.sandbox if self.attempt else None

    def stop(self, ending: Ending) -> None:
        self.closing = True
        if not self._stop.done():
            self._stop.set_result(ending)

    def drain(self) -> None:
        """Stop now, unless that would cut a block short. Then stop when its turn is finished."""
        self.context.draining = True
        if self.context.task.state != "running":
            self.stop(Ending("interrupted", error=shutting_down()))

    async def set_paused(self, paused: bool) -> None:
        """No block starts while the container is frozen, or about to be."""
        activity = self.context.activity
        async with self.changing:
            if self.closing:
                return
            if paused:
                activity.set_paused(True)
            if sandbox := await self._settled_sandbox():
                await (sandbox.pause() if paused else sandbox.unpause())
            if not paused:
                try:
                    await self._apply_network()
                finally:
                    activity.set_paused(False)

    async def adjust(self, change: Adjustment, record: Callable[[], None]) -> None:
        """Apply the change to the sandbox, and `record` it once the engine has accepted it."""
        context = self.context
        async with self.changing:
            sandbox = await self._settled_sandbox()
            old = context.task.spec.sandbox
            new = adjusted(context.task.spec, change).sandbox
            moving = new.workspace != old.workspace  # a mounted workspace cannot grow
            if sandbox and new != old and not moving:
                await sandbox.update(new)
                receipt = sandbox.receipt
                context.emit(
                    ev.SandboxReady(container=sandbox.name, receipt=receipt, refreshed=True)
                )
            record()
            budget = context.task.spec.budget
            context.activity.work.limit = budget.time_limit
            if context.record.running:
                context.activity.step.limit = budget.block_timeout
            if moving:
                self._move.set()
            else:
                await self._apply_network()

    async def ended(self) -> None:
        await asyncio.wait([self._living])

    async def _settled_sandbox(self) -> Sandbox | None:
        """The sandbox, after waiting for one that is starting."""
        if self.attempt:
            await self.attempt.lease.settle()
        return self.sandbox

    async def _apply_network(self) -> None:
        """A paused sandbox can be cut off, but its relay starts only when it is unpaused."""
        if self.attempt and self.sandbox:
            with contextlib.suppress(Paused):
                await self.attempt.network.apply(self.sandbox)

    async def _live(self) -> None:
        context, ledger = self.context, self.context.services.ledger
        ending = await self._outcome()
        self.closing = True
        await self._leave_sandbox(save=ending.state != "done")
        end = ev.Ended(
            task=context.id,
            state=ending.state,
            answer=ending.answer,
            error=well_formed(str(ending.error)) if ending.error else None,
            error_code=ending.error.code if ending.error else None,
            worked=context.activity.work.elapsed,
            peaks=context.record.peaks,
        )
        await ledger.emit_surely(
            lambda: [*audit.loose_ends(ledger.journal.db, context.id, "sandtower"), end],
            also=lambda db: samples.save(db, context.id, context.record.history),
        )
        self._on_end(self)

    async def _outcome(self) -> Ending:
        try:
            return await first_of(self._stop, self._attempts(), self._out_of_time())
        except SandtowerError as error:
            return Ending("interrupted" if error.code in _RESUMABLE else "failed", error=error)
        except (Exception, asyncio.CancelledError) as error:
            log.exception("task %s", self.context.id)
            text = f"Sandtower failed: {one_line(repr(error))}. The supervisor's log has more."
            return Ending("failed", error=SandtowerError(text, "internal"))

    async def _out_of_time(self) -> NoReturn:
        await self.context.activity.work.expired()
        raise out_of_time(self.context.task)

    async def _attempts(self) -> Ending:
        while True:
            self._move.clear()
            try:
                answer = await first_of(self._attempt(), self._moved())
            except (SandboxLost, EngineUnavailable) as error:
                await self._recover(error)
                continue
            # A message can arrive while the answer is on its way here. Later ones revive the task.
            if answer is not None and not (self.attempt and self.attempt.host.unheard()):
                self.closing = True
                return Ending("done", answer)
            await self._leave_sandbox(save=True)

    async def _moved(self) -> None:
        await self._move.wait()

    async def _attempt(self) -> str:
        context, link = self.context, self.context.services.link
        context.activity.begin("starting")
        context.services.load_teams()
        engine = link.engine or await link.reach()
        with context.activity.work.held():  # a first build of the image is not the task's work
            image = await link.image(engine, context.task.spec.sandbox.image)
        self.attempt = Attempt(context, engine, image)
        return await self.attempt.answer()

    async def _recover(self, error: SandtowerError) -> None:
        """Returns when a fresh sandbox is worth trying, and raises when it is not."""
        context, link, sandbox = self.context, self.context.services.link, self.sandbox
        context.record.sandbox_fault = str(error)
        try:
            engine = await link.reach()
            if sandbox and await was_killed(engine, sandbox.name):
                raise self._lost("The sandbox was stopped or removed from outside.")
            self._losses.append(context.task.turns)
            if self._losses.count(context.task.turns) >= _LOSSES:
                raise self._lost(f"The sandbox was lost {_LOSSES} times in one turn. {error}")
            text = "The sandbox was lost. The task carries on from its last checkpoint."
            context.emit(ev.Noted(text=text, level="warning"))
        except EngineUnavailable:
            await self._wait_for_engine()
        await self._leave_sandbox(save=False)
        context.record.sandbox_fault = None

    async def _wait_for_engine(self) -> None:
        context = self.context
        text = "Docker stopped answering. The task resumes by itself when it is back."
        context.record.sandbox_fault = text
        await self._leave_sandbox(save=False)
        context.emit(ev.Noted(text=text, level="warning"))
        context.activity.begin("starting", "waiting for Docker")
        with context.activity.work.held():
            while not await context.services.link.answers():  # noqa: ASYNC110 - only polling tells
                await asyncio.sleep(1)

    def _lost(self, cause: str) -> SandboxLost:
        return SandboxLost(
            f"{cause} To go on from its last turn: sandtower resume {self.context.id}"
        )

    async def _leave_sandbox(self, save: bool) -> None:
        """Goes on to the end even if the caller is cancelled."""
        if self.attempt:
            attempt, self.attempt = self.attempt, None
            self._leaving = asyncio.create_task(attempt.close(save))
            self.context.record.samples.clear()
        if self._leaving:
            try:
                await asyncio.shield(self._leaving)
            except Exception:
                log.exception("closing the sandbox of task %s", self.context.id)
