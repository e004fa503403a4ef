"""Time that counts only while work could happen."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TICK = 0.5
# A longer gap between two ticks means that the machine slept or this process was stopped.
_LONGEST_GAP = 2.0


class Stopwatch:
    """Counts towards a limit, except while it is held and while the machine sleeps.

    It tells sleep from work by its own ticks, so something must await `expired` while it runs.
    The limit may be changed at any time.
    """

    def __init__(
        self, limit: float, elapsed: float = 0.0, now: Callable[[], float] = time.monotonic
    ) -> None:
        self.limit = limit
        self._elapsed = elapsed
        self._now = now
        self._last = now()
        self._holds = 0

    @property
    def elapsed(self) -> float:
        self._tick()
        return self._elapsed

    def restart(self) -> None:
        self._tick()
        self._elapsed = 0.0

    def take_back(self, seconds: float) -> None:
        self._elapsed = max(self.elapsed - seconds, 0.0)

    def hold(self) -> None:
        self._tick()
        self._holds += 1

    def release(self) -> None:
        self._tick()
        self._holds -= 1

    @contextmanager
    def held(self) -> Iterator[None]:
        self.hold()
        try:
            yield
        finally:
            self.release()

    async def expired(self) -> None:
        while True:
            left = self.limit - self.elapsed
            if left <= 0 and not self._holds:
                return
            await asyncio.sleep(_TICK if self._holds else min(left, _TICK))

    def _tick(self) -> None:
        now = self._now()
        gap, self._last = now - self._last, now
        if not self._holds:
            self._elapsed += gap if gap <= _LONGEST_GAP else _TICK
