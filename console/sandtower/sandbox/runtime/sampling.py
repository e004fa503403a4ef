"""Turns the keeper's readings into samples, with the back end's figures where it has none."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Sample
from sandtower.sandbox.api import WORKSPACE, Backend, Counters
from sandtower.sandbox.runtime import cgroup
from sandtower.sandbox.runtime.handle import ContainerHandle
from sandtower.sandbox.runtime.keeper import KeeperReading

_SILENCE = 5.0


class Sampler:
    """Makes a sample from each reading and the one before it."""

    def __init__(self, handle: ContainerHandle, on_sample: Callable[[Sample], None]) -> None:
        self._handle = handle
        self._on_sample = on_sample
        self._reading: KeeperReading | None = None
        self._previous: tuple[float, Counters] | None = None
        self._from_outside = False

    def hear(self, reading: KeeperReading) -> None:
        self._reading = reading
        if not self._from_outside:
            self._emit(reading.at, reading.counters)

    async def watch_for_silence(self, backend: Backend) -> None:
        """A keeper falls silent when it is paused, but also when the way to it is quietly cut."""
        while True:
            last = self._reading
            await asyncio.sleep(_SILENCE)
            if self._reading is last:
                try:
                    await backend.ping()
                except SandtowerError as error:
                    self._handle.fail(error)
                    return

    async def follow(self, meter: AsyncIterator[Counters]) -> None:
        """Take CPU and memory from the back end's figures from now on."""
        self._from_outside, self._previous = True, None
        async for counters in meter:
            if not self._handle.paused:
                self._emit(time.monotonic(), counters)

    def _emit(self, at: float, now: Counters) -> None:
        previous, self._previous = self._previous, (at, now)
        if previous is None or self._reading is None or now.memory is None or at <= previous[0]:
            return
        seconds, then = at - previous[0], previous[1]
        throttled = None
        if now.periods is not None and now.throttled is not None:
            periods = now.periods - (then.periods or 0)
            throttled = 100 * (now.throttled - (then.throttled or 0)) / max(periods, 1)
        workspace = self._reading.disks[WORKSPACE]
        sample = Sample(
            at=time.time(),
            cpu=max(100 * ((now.cpu_seconds or 0) - (then.cpu_seconds or 0)) / seconds, 0),
            throttled=throttled,
            memory=now.memory,
            pids=now.pids,
            disk=workspace.size - workspace.free if workspace.size else None,
            sockets=cgroup.count_sockets(self._reading.files),
        )
        # Not called from here, so that a listener's error cannot break the lifeline.
        asyncio.get_running_loop().call_soon(self._on_sample, sample)
