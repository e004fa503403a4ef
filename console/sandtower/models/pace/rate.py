"""How many calls a second an endpoint takes, learnt from its refusals.

There is no limit until a call is refused. From then on each refusal lowers the rate, and each call
that is sent raises it: gently near the rate that was refused, then ever faster, until the limit is
forgotten.
"""

from collections import deque

from sandtower.models.pace.chance import Chance

_SLOWEST = 0.1  # slower limits are kept by pausing
_FORGOTTEN = 200.0
_GENTLE_CUT, _HARD_CUT = 0.92, 0.7
_GENTLE_RISE, _SEARCHING_RISE, _STEEPEST_RISE = 0.006, 0.06, 0.15
_GENTLE_STEPS = 10
# An endpoint takes about a second to object, so the rate rises by no more steps than this in one.
_STEPS_A_SECOND = 2.0
_FIRST_PAUSE = 1.0
_REMEMBERED = 64


class Rate:
    """Calls are numbered from 1, in the order in which they are sent."""

    def __init__(self) -> None:
        self.per_second: float | None = None
        self._in_a_row = 0
        self._chance = Chance()
        self._next_at = 0.0
        self._taken: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED)  # sent, not refused
        self._latest = 0
        self._cut_after = 0  # calls up to this one were sent before the last cut
        self._last_refused = 0
        self._estimated_at: float | None = None  # while the rate is only its first estimate
        self._near_limit = False
        self._steps = 0.0  # since the last cut

    def ready_at(self, ahead: int = 0) -> float:
        """When a call may go that has `ahead` others before it."""
        return self._next_at + (ahead / self.per_second if self.per_second else 0.0)

    def sent(self, number: int, now: float) -> None:
        self._latest = number
        self._taken.append((number, now))
        if self.per_second is None:
            return
        step = min(_STEPS_A_SECOND / self.per_second, 1.0)
        self._steps += step
        self.per_second *= 1 + step * self._rise()
        self._next_at = now + 1 / self.per_second
        if self.per_second > _FORGOTTEN:
            self.forget()

    def refused(self, number: int, now: float, pause: float) -> None:
        """`pause` is how long the endpoint asks to be left alone."""
        self._taken = deque((call for call in self._taken if call[0] != number), _REMEMBERED)
        follows_a_refusal = number == self._last_refused + 1
        self._last_refused = max(self._last_refused, number)
        if self._chance.explains_refusal(number, now):
            return
        self._steps = 0.0
        if self.per_second is None:
            self._cut_after, self._estimated_at, self._in_a_row = self._latest, now, 1
            self._next_at = now + min(pause, _FIRST_PAUSE)
        if self.per_second is None or number <= self._cut_after:
            if self._estimated_at is not None:  # the rest of a burst corrects the estimate
                self.per_second = max(self._taken_since(self._estimated_at - 1), 1)
            return
        self._in_a_row = self._in_a_row + 1 if follows_a_refusal else 1
        self._cut_after, self._estimated_at = self._latest, None
        # With little to send, the rate has risen far above what was ever tried.
        tried = min(self.per_second, 2 * max(self._taken_since(now - 1), 1))
        if higher := self._chance.rate_to_return_to(number, tried, now):
            self.per_second, self._near_limit = higher, False
        elif self._in_a_row == 1:
            self.per_second = max(tried * _GENTLE_CUT, _SLOWEST)
            self._near_limit = True
            self._next_at = min(self._next_at, now + 0.5 / self.per_second)
        else:
            # Only the second in a row says much of the rate. More say that the endpoint is shut.
            if self._in_a_row == 2:
                self.per_second = max(tried * _HARD_CUT, _SLOWEST)
                self._near_limit = False
            self._next_at = now + pause

    def forget(self) -> None:
        self.per_second, self._near_limit, self._next_at = None, False, 0.0

    def _taken_since(self, moment: float) -> int:
        return sum(at >= moment for _, at in self._taken)

    def _rise(self) -> float:
        least = _GENTLE_RISE if self._near_limit else _SEARCHING_RISE
        growth = 1.25 ** min(max(self._steps - _GENTLE_STEPS, 0), 30)
        return min(max(least, _GENTLE_RISE * growth), _STEEPEST_RISE)
