"""Time that counts only while work could happen."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_TICK = 0.5
# A longer gap between two ticks means that the machine slept or this process was stopped.
_LONGEST_GAP = 2.0

MOST_WAITING = 10  # times its limit, that a stopwatch leaves uncounted for lack of a core


class Stopwatch:
    """Counts towards a limit, except while it is held and while the machine sleeps.

    It tells sleep from work by its own ticks, so something must await `expired` while it runs.
    The limit may be changed at any time. `followers` time the same work, and are starved with it.
    """

    def __init__(
        self,
        limit: float,
        elapsed: float = 0.0,
        now: Callable[[], float] = time.monotonic,
        followers: Sequence["Stopwatch"] = (),
    ) -> None:
        self.limit = limit
        self._elapsed = elapsed
        self._now = now
        self._last = now()
        self._holds = 0
        self._followers = followers
        self._starved = 0.0
        self._waited = 0.0
        self._overdrawn = False
        self._may_expire = asyncio.Event()  # wakes `expired`, which does not tick while it is held

    @property
    def elapsed(self) -> float:
        self.tick()
        return self._elapsed

    @property
    def waited(self) -> float:
        """The time that was spent waiting for a core, and so was not counted."""
        self.tick()
        return self._waited

    @property
    def waited_out(self) -> bool:
        """Whether it has waited for as long as it may, so that waiting now counts."""
        return 0 < MOST_WAITING * self.limit <= self.waited

    def set_starved(self, share: float) -> None:
        """From now on, this share of the time goes to waiting for a core."""
        self.tick()
        self._starved = share
        for follower in self._followers:
            follower.set_starved(share)

    def restart(self) -> None:
        self._last = self._now()
        self._elapsed = self._waited = 0.0
        self._overdrawn = False

    def charge(self, seconds: float) -> None:
        """For work that was done while it was held. This can make it expire even so."""
        self._elapsed += seconds
        self._overdrawn = self.elapsed >= self.limit
        self._may_expire.set()

    def take_back(self, seconds: float) -> None:
        self._elapsed = max(self.elapsed - seconds, 0.0)

    def hold(self) -> None:
        self.tick()
        self._holds += 1

    def release(self) -> None:
        self.tick()
        self._holds -= 1
        self._may_expire.set()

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
            if left <= 0 and (self._overdrawn or not self._holds):
                return
            if self._holds and not self._overdrawn:
                self._may_expire.clear()
                await self._may_expire.wait()
            else:
                await asyncio.sleep(_TICK if self._starved else min(left, _TICK))

    def tick(self) -> None:
        now = self._now()
        gap, self._last = now - self._last, now
        if self._holds:
            return
        span = gap if gap <= _LONGEST_GAP else _TICK
        if not self._starved:
            self._elapsed += span
            return
        most = max(MOST_WAITING * self.limit, self._waited)
        waited = min(self._waited + span * self._starved, most)
        self._elapsed += span - (waited - self._waited)
        self._waited = waited
