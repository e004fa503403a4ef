"""What an endpoint's headers say is left of its limit on requests, or on tokens."""

from sandtower.models.headers import StatedLimit

_LONGEST_WAIT = 60.0  # after it, one call fetches fresh figures


class Allowance:
    """Counts down from the latest figures, so that calls wait before they would be refused."""

    def __init__(self) -> None:
        self.spent = 0.0  # in all, so that what was spent after any call can be told
        self._stated: StatedLimit | None = None
        self._ends = 0.0  # the value of `spent` at which nothing is left
        self._read_at = 0.0
        self._resets_at = 0.0
        # Most limits refill steadily. One that refuses a call on that assumption refills at once.
        self._steady = True

    def read(self, stated: StatedLimit, spent_then: float, sent: float, now: float) -> None:
        """The figures came with a call made at `sent`, which brought `spent` to `spent_then`."""
        if sent >= self._read_at:
            self._stated, self._read_at = stated, sent
            self._ends, self._resets_at = spent_then + stated.remaining, now + stated.reset

    def explains_refusal(self, cost: float) -> bool:
        """Call it once the refusal's own headers have been read."""
        if self._stated is None or self._stated.remaining >= cost or not self._stated.reset:
            return False
        self._steady = False
        return True

    def ready_at(self, cost: float, now: float) -> float:
        stated = self._stated
        if stated is None:
            return 0.0
        if now >= self._resets_at:
            if stated.limit is None:
                return 0.0
            # Whole again. It is counted down from there until an answer says more.
            whole = StatedLimit(stated.limit, stated.limit, max(stated.reset, 1.0))
            self.read(whole, self.spent, self._resets_at, now)
            stated = whole
        lacking = self.spent + min(cost, stated.limit or cost) - self._ends
        if lacking <= 0:
            return 0.0
        used = (stated.limit or 0) - stated.remaining
        ready = self._resets_at
        if self._steady and used > 0:
            ready = min(ready, self._read_at + lacking * stated.reset / used)
        return min(ready, self._read_at + _LONGEST_WAIT * max(lacking / cost, 1))
