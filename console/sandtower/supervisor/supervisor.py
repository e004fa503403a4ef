"""The supervisor's life: recovery at its start, its rounds, and its ways of leaving."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator

import aiofiles.os

from sandtower import __version__
from sandtower.core.advice import RESUME_ALL
from sandtower.core.errors import SandtowerError
from sandtower.core.racing import Background, first_of
from sandtower.core.state import LIVE_STATES
from sandtower.protocol.commands import Selection
from sandtower.protocol.pushes import Status
from sandtower.settings.config import Config, load_config
from sandtower.settings.home import Home
from sandtower.supervisor import kept
from sandtower.supervisor.errors import shutting_down
from sandtower.supervisor.journal import tasks
from sandtower.supervisor.journal.journal import Journal
from sandtower.supervisor.monitor import Monitor, every
from sandtower.supervisor.scheduler import Scheduler
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.lease import SandboxLease

_LAST_WORDS = 30.0  # seconds for tasks to record their end, when the disk may be full


class Supervisor:
    """Runs one home's tasks. `open_supervisor` makes one."""

    def __init__(self, services: Services, config: Config) -> None:
        self.services = services
        self.scheduler = Scheduler(services, config.slots)
        self.monitor = Monitor(services, self.scheduler)
        self.throwaways: set[SandboxLease] = set()  # of the shells that are open in ended tasks
        self.checking: set[str] = set()  # the ended tasks that are being graded again
        self._idle_exit = config.idle_exit
        self._needed_at = time.monotonic()
        self._announced: Status | None = None
        self._leaving = asyncio.Event()
        self._forced = asyncio.Event()

    def status(self) -> Status:
        link = self.services.link
        return Status(
            pid=os.getpid(),
            version=__version__,
            slots=self.scheduler.slots,
            busy=len(self.scheduler.running),
            queued=self.scheduler.queued,
            backend_name=link.name,
            backend=link.backend.info if link.backend else None,
            backend_error=link.error,
            journal_error=self.services.journal.error,
            orphans=self.monitor.orphans,
            activity=link.activity,
            draining=self.scheduler.closed,
            endpoints=self.scheduler.paces(),
            host=self.scheduler.admission.host,
            held_back=self.scheduler.admission.is_holding,
            holdups=self.monitor.holdups,
        )

    def leave(self, force: bool) -> None:
        self.scheduler.closed = self.services.kept.closed = True
        self._leaving.set()
        if force:
            self._forced.set()

    async def run(self) -> None:
        """Returns when it is time to exit, with every task at rest."""
        async with Background() as rounds:
            rounds.start(every(0.25, self._announce))
            rounds.start(every(0.25, self.monitor.follow_holdups))
            rounds.start(every(1.0, self._leave_if_unneeded))
            rounds.start(every(1.0, self.services.journal.tend))
            rounds.start(every(1.0, self.monitor.pulse))
            rounds.start(every(1.0, self.monitor.read_back))
            rounds.start(every(1.0, self.monitor.look_for_orphans))
            rounds.start(every(1.0, self.scheduler.batch_watch.look))
            await self._leaving.wait()
            with contextlib.suppress(SandtowerError, TimeoutError):
                await self._stop_tasks()
            await self.services.kept.expire_all()

    async def _stop_tasks(self) -> None:
        if not self._forced.is_set():
            await first_of(self.scheduler.drain(), self._forced.wait())
        async with asyncio.timeout(_LAST_WORDS + len(self.scheduler.running)):
            live = list(self.services.ledger.live.values())
            await self.scheduler.end(live, "interrupted", shutting_down())

    async def _announce(self) -> None:
        if (status := self.status()) != self._announced:
            self._announced = status
            self.services.broadcaster.announce(status)

    async def _leave_if_unneeded(self) -> None:
        services = self.services
        has_work = services.ledger.live or services.kept.tasks or self.checking
        if not await aiofiles.os.path.exists(services.home.journal):
            self.leave(force=True)  # the home was deleted, so nothing more can be recorded
        elif has_work or services.broadcaster.listeners:
            self._needed_at = time.monotonic()
        elif time.monotonic() - self._needed_at >= self._idle_exit:
            self.leave(force=True)


@contextlib.asynccontextmanager
async def open_supervisor(home: Home) -> AsyncIterator[Supervisor]:
    """The caller must hold the home's lock. Nothing is served yet, so the set-up may block."""
    try:
        config = load_config(home)
    except SandtowerError:
        config = Config()  # `run` reports it; `ps` and `kill` must work meanwhile
    with Journal.open(home.journal) as journal:
        services = Services(home, config, journal, Background())
        async with contextlib.aclosing(services.link), services.background:
            with contextlib.suppress(SandtowerError):  # the status says so
                await journal.make_room()
            _end_what_a_crash_left(services)
            supervisor = Supervisor(services, config)
            yield supervisor
            await supervisor.monitor.last_sweep()


def _end_what_a_crash_left(services: Services) -> None:
    ledger = services.ledger
    crash = SandtowerError(
        f"The supervisor stopped unexpectedly. {RESUME_ALL} carries on.", "crash"
    )
    unfinished = services.journal.query_now(tasks.select, Selection(states=LIVE_STATES))
    ledger.emit(*(e for task in unfinished for e in ledger.ending(task, "interrupted", crash)))
    were_kept = services.journal.query_now(tasks.with_kept_sandbox)
    ledger.emit(*(event for task in were_kept for event in kept.release(task, kept.LOST)))
