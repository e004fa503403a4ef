"""The supervisor's regular rounds: vitals, changes from outside, and orphans."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from sandtower.core import events as ev
from sandtower.core.diagnosis import flag
from sandtower.core.errors import SandtowerError
from sandtower.protocol.pushes import Pulse, Vitals
from sandtower.reaper.reaper import Reaper
from sandtower.supervisor.scheduler import Scheduler
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.observe import glance
from sandtower.supervisor.task.run import Run

log = logging.getLogger(__name__)

_INSPECTIONS = 2  # a second, across the fleet
_COUNT_SECONDS = 10.0
_SWEEP_SECONDS = 60.0


class Monitor:
    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self.orphans = 0
        self._services = services
        self._scheduler = scheduler
        self._inspected: dict[str, float] = {}
        self._swept: float | None = None
        self._counted = 0.0

    async def pulse(self) -> None:
        self._scheduler.fill()
        runs = self._scheduler.runs
        # Made even with nobody to tell: reading the clocks is what keeps them ticking.
        vitals = {task: _vitals(run) for task, run in runs.items()}
        if self._services.hub.has_console and vitals:
            self._services.hub.announce(Pulse(vitals=vitals))

    async def inspect(self) -> None:
        """Read back the few sandboxes that were read longest ago."""
        runs = self._scheduler.runs
        self._inspected = {task: self._inspected.get(task, time.monotonic()) for task in runs}
        due = (t for t in sorted(runs, key=self._inspected.__getitem__) if runs[t].sandbox)
        for task, run in [(task, runs[task]) for task in itertools.islice(due, _INSPECTIONS)]:
            if time.monotonic() - self._inspected[task] >= 1.5:
                self._inspected[task] = time.monotonic()
                await raise_alarms(run)

    async def tend_engine(self) -> None:
        services, now = self._services, time.monotonic()
        await services.link.offered.wait()
        sweep = self._swept is None or now - self._swept >= _SWEEP_SECONDS
        count = services.hub.has_console and now - self._counted >= _COUNT_SECONDS
        if not (sweep or count):
            return
        reaper = Reaper(await services.link.reach(), services.home)
        if self._swept is None:
            await reaper.sweep(services.home.demo_owners)
        if sweep:
            self._swept = now
            await reaper.sweep(services.home.owners)
        if count:
            self._counted = now
            self.orphans = sum(found.status == "orphan" for found in await reaper.list())

    async def last_sweep(self) -> None:
        services = self._services
        if services.link.engine:
            with contextlib.suppress(SandtowerError, TimeoutError):
                async with asyncio.timeout(15):
                    reaper = Reaper(services.link.engine, services.home)
                    await reaper.sweep(services.home.owners)
                    await reaper.sweep(services.home.demo_owners)


async def every(seconds: float, round_: Callable[[], Awaitable[None]]) -> NoReturn:
    while True:
        try:
            await round_()
        except SandtowerError:
            pass  # the engine or the disk is away, which the status already says
        except Exception:
            log.exception("in a regular round")
        await asyncio.sleep(seconds)


async def raise_alarms(run: Run) -> None:
    context = run.context
    async with run.changing:  # the supervisor's own changes are not drift
        if (sandbox := run.sandbox) is None:
            return
        changes = await sandbox.drift()
    if run.sandbox is sandbox and (new := [c for c in changes if c not in context.task.alarms]):
        context.emit(
            *(ev.Noted(text=change, level="alarm") for change in new),
            ev.SandboxReady(container=sandbox.name, receipt=sandbox.receipt, refreshed=True),
            *([ev.Granted(grant=None, by="sandtower")] if context.task.grant else []),
        )


def _vitals(run: Run) -> Vitals:
    seen = glance(run)
    return Vitals(
        sample=run.context.record.sample,
        stuck=flag(seen),
        silent=seen.silent,
        traffic=run.attempt.network.traffic() if run.attempt else (),
    )
