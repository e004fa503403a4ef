"""Turns the keeper's readings into samples, with the engine's stats where it sees no cgroup."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable

from docker.errors import APIError

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Sample
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.handle import Handle
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.runtime import cgroup
from sandtower.sandbox.runtime.keeper import Reading

_SILENCE = 5.0


class Sampler:
    def __init__(self, handle: Handle, on_sample: Callable[[Sample], None]) -> None:
        self._handle = handle
        self._on_sample = on_sample
        self._reading: Reading | None = None
        self._previous: tuple[float, cgroup.Counters] | None = None
        self._from_engine = False

    def hear(self, reading: Reading) -> None:
        self._reading = reading
        if not self._from_engine:
            self._emit(reading.at, reading.counters)

    async def watch(self) -> None:
        """A keeper falls silent when it is paused, but also when the way to it is quietly cut."""
        while True:
            last = self._reading
            await asyncio.sleep(_SILENCE)
            if self._reading is last:
                try:
                    await self._handle.engine.ping()
                except SandtowerError as error:
                    self._handle.fail(error)
                    return

    async def follow_engine(self) -> None:
        """Take CPU and memory from the engine's stats from now on."""
        self._from_engine, self._previous = True, None
        path, unfinished = f"/containers/{self._handle.name}/stats", b""
        with contextlib.suppress(APIError, SandtowerError):
            stream = await Stream.open(self._handle.engine, "GET", path)
            with contextlib.closing(stream):
                while data := await stream.read_raw():
                    *lines, unfinished = (unfinished + data).split(b"\n")
                    if lines and not self._handle.paused:
                        self._emit(time.monotonic(), cgroup.parse_stats(json.loads(lines[-1])))

    def _emit(self, at: float, now: cgroup.Counters) -> None:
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
