"""The supervisor's regular rounds: vitals, changes from outside, and orphans."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from sandtower.core.errors import SandtowerError
from sandtower.core.holdups import HoldupGroup, group_holdups
from sandtower.protocol.pushes import Pulse
from sandtower.reaper.reaper import Reaper
from sandtower.supervisor.scheduler import Scheduler
from sandtower.supervisor.services import Services

log = logging.getLogger(__name__)

_LARGE_FLEET = 1000  # tasks, above which only every other round has vitals
_READ_BACKS = 2  # in one round, across the fleet
_READ_BACK_SECONDS = 1.5  # at least, between two of one sandbox
_STALE_SECONDS = 5.0
_COUNT_SECONDS = 10.0
_SWEEP_SECONDS = 60.0


class Monitor:
    """Watches the fleet. The supervisor repeats each method, apart from `last_sweep`."""

    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self.orphans = 0
        self.holdups: tuple[HoldupGroup, ...] = ()
        self._services = services
        self._scheduler = scheduler
        self._read_back_at: dict[str, float] = {}
        self._rests = False  # in this round
        self._swept_at: float | None = None
        self._counted_at = -math.inf

    async def pulse(self) -> None:
        running = self._scheduler.running
        self._rests = len(running) > _LARGE_FLEET and not self._rests
        if self._rests:
            for live in running.values():
                live.tick()
            return
        # Made even with nobody to tell: reading the clocks is what keeps them ticking.
        vitals = {task: live.vitals() for task, live in running.items()}
        backend = self._services.link.backend
        if backend and backend.info.cpus:  # the load of one of many machines says nothing
            samples = [found.sample for found in vitals.values() if found.sample]
            fresh = [sample for sample in samples if time.time() - sample.at <= _STALE_SECONDS]
            self._scheduler.admission.observe(fresh, backend.info.cpus)
        self._scheduler.fill()
        if self._services.broadcaster.has_console and vitals:
            self._services.broadcaster.announce(Pulse(vitals=vitals))

    async def follow_holdups(self) -> None:
        if not self._services.link.queues:
            return
        holdups = self._services.link.holdups()
        self.holdups = group_holdups(holdups.values())
        for task, live in self._scheduler.running.items():
            live.note_holdup(holdups.get(task))
        self._scheduler.fill()

    async def read_back(self) -> None:
        """Read back the few sandboxes that were read longest ago."""
        now = time.monotonic()
        tasks = [live for live in self._scheduler.running.values() if live.has_sandbox]
        self._read_back_at = {live.id: self._read_back_at.get(live.id, now) for live in tasks}
        tasks.sort(key=lambda live: self._read_back_at[live.id])
        for live in tasks[:_READ_BACKS]:
            if now - self._read_back_at[live.id] >= _READ_BACK_SECONDS:
                self._read_back_at[live.id] = now
                await live.read_back()

    async def look_for_orphans(self) -> None:
        services, home = self._services, self._services.home
        await services.link.offered.wait()
        now = time.monotonic()
        sweep = self._swept_at is None or now - self._swept_at >= _SWEEP_SECONDS
        count = services.broadcaster.has_console and now - self._counted_at >= _COUNT_SECONDS
        if not (sweep or count):
            return
        reaper = Reaper(await services.link.reach(), home.rescued)
        if sweep:
            # What lies in the other folders stays for an operator to find, until the last sweep.
            folders = home.owner_folders if self._swept_at is None else [home.owners]
            self._swept_at = now
            await reaper.sweep(*folders)
        if count:
            self._counted_at = now
            self.orphans = sum(found.status == "orphan" for found in await reaper.leftovers())

    async def last_sweep(self) -> None:
        home = self._services.home
        if backend := self._services.link.backend:
            with contextlib.suppress(SandtowerError, TimeoutError):
                async with asyncio.timeout(15):
                    await Reaper(backend, home.rescued).sweep(*home.owner_folders)


async def every(seconds: float, round_: Callable[[], Awaitable[None]]) -> NoReturn:
    while True:
        try:
            await round_()
        except SandtowerError:
            pass  # the back end or the disk is away, which the status already says
        except Exception:
            log.exception("in a regular round")
        await asyncio.sleep(seconds)
