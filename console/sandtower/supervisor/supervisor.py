"""The supervisor's life: recovery at its start, its rounds, and its ways of leaving."""

import asyncio
import contextlib
import os
import time

from sandtower import __version__
from sandtower.core.errors import SandtowerError
from sandtower.core.racing import cancel_all, first_of
from sandtower.protocol.pushes import Status
from sandtower.settings.config import Config, load_config
from sandtower.settings.home import Home
from sandtower.supervisor.monitor import Monitor, every
from sandtower.supervisor.scheduler import Scheduler
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.context import shutting_down

_LAST_WORDS = 30.0  # seconds for tasks to record their end, when the disk may be full


class Supervisor:
    def __init__(self, home: Home) -> None:
        try:
            config = load_config(home)
        except SandtowerError:
            config = Config()  # `run` reports it; `ps` and `kill` must work meanwhile
        self.services = Services(home)
        self.scheduler = Scheduler(self.services, config.slots)
        self.monitor = Monitor(self.services, self.scheduler)
        self._idle_exit = config.idle_exit
        self._needed_at = time.monotonic()
        self._announced: Status | None = None
        self._leaving = asyncio.Event()
        self._forced = asyncio.Event()
        self._recover()

    def status(self) -> Status:
        link = self.services.link
        return Status(
            pid=os.getpid(),
            version=__version__,
            slots=self.scheduler.slots,
            busy=len(self.scheduler.runs),
            queued=self.scheduler.queued,
            backend_name="docker",
            backend=link.engine.info.summary() if link.engine else None,
            backend_error=link.error,
            journal_error=self.services.journal.error,
            orphans=self.monitor.orphans,
            activity=link.activity,
            draining=self.scheduler.closed,
            endpoints=self.scheduler.paces(),
        )

    def leave(self, force: bool) -> None:
        self.scheduler.closed = True
        self._leaving.set()
        if force:
            self._forced.set()

    async def run(self) -> None:
        """Returns when it is time to exit, with every task at rest."""
        rounds = [
            asyncio.create_task(every(seconds, round_))
            for seconds, round_ in (
                (0.25, self._announce),
                (1.0, self._leave_if_unneeded),
                (1.0, self.monitor.pulse),
                (1.0, self.monitor.inspect),
                (1.0, self.monitor.tend_engine),
            )
        ]
        await self._leaving.wait()
        with contextlib.suppress(SandtowerError, TimeoutError):
            if not self._forced.is_set():
                await first_of(self._drain(), self._forced.wait())
            async with asyncio.timeout(_LAST_WORDS + len(self.scheduler.runs)):
                live = list(self.services.ledger.live.values())
                await self.scheduler.end(live, "interrupted", shutting_down())
        await cancel_all(rounds)

    async def _drain(self) -> bool:
        runs = list(self.scheduler.runs.values())
        for run in runs:
            run.drain()
        await asyncio.gather(*(run.ended() for run in runs))
        return True

    def _recover(self) -> None:
        ledger = self.services.ledger
        crash = SandtowerError(
            "The supervisor stopped unexpectedly. `sandtower resume --all` carries on.", "crash"
        )
        if unfinished := list(ledger.live.values()):
            ledger.emit(
                *(e for task in unfinished for e in ledger.ending(task, "interrupted", crash))
            )

    async def _announce(self) -> None:
        if (status := self.status()) != self._announced:
            self._announced = status
            self.services.hub.announce(status)

    async def _leave_if_unneeded(self) -> None:
        services = self.services
        with contextlib.suppress(SandtowerError):
            services.journal.require_room()
        if not services.home.journal.exists():
            self.leave(force=True)  # the home was deleted, so nothing more can be recorded
        elif services.ledger.live or services.hub.listeners:
            self._needed_at = time.monotonic()
        elif time.monotonic() - self._needed_at >= self._idle_exit:
            self.leave(force=True)
