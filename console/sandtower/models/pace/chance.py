"""Telling the refusals that come at any rate from those that a slower pace would avoid.

A provider that is short of capacity refuses a share of all calls. Slowing down for those would
bring a batch to a crawl, and spare it nothing.
"""

from collections import deque

_CALLS = 32  # the share is that among so many calls
_HIGHEST_SHARE, _SCATTER = 0.6, 0.15
_MEASURED_OVER = 3.0  # seconds
_HOLDS_FOR = 120.0  # seconds. A limit that has been lowered can look alike, so it is tried again


class Chance:
    """Calls are numbered from 1, in the order in which they are sent."""

    def __init__(self) -> None:
        self._refused: deque[tuple[int, float]] = deque(maxlen=_CALLS)
        self._best = 0.0  # the most calls a second that were taken while others were refused
        self._tolerated = 0.0  # share of calls
        self._until = 0.0

    def explains_refusal(self, number: int, now: float) -> bool:
        self._refused.append((number, now))
        return now < self._until and self._share(number) <= self._tolerated

    def rate_to_return_to(self, number: int, per_second: float, now: float) -> float | None:
        """A higher rate, if this call was refused at far less than what used to be taken."""
        share = self._share(number)
        self._best = max(self._best, self._taken_lately(number, now))
        if share > _HIGHEST_SHARE or per_second >= 0.6 * self._best:
            return None
        best, self._best = self._best, 0.0
        self._tolerated, self._until = min(share + _SCATTER, _HIGHEST_SHARE), now + _HOLDS_FOR
        return best

    def _taken_lately(self, number: int, now: float) -> float:
        """Calls a second, from one refusal to another. A burst before the first is no rate."""
        for refused, (earlier, then) in enumerate(reversed(self._refused)):
            if now - then >= _MEASURED_OVER:
                return (number - earlier - refused) / (now - then)
        return 0.0

    def _share(self, number: int) -> float:
        return sum(other > number - _CALLS for other, _ in self._refused) / min(number, _CALLS)
