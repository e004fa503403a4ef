"""How many calls an endpoint serves at once, learnt from its refusals and from its queueing."""

import math
from collections import deque

_FORGOTTEN = 256
_FIRST_PROOF, _LONGEST_PROOF = 4, 32  # answers that it takes to try one more at once
_REMEMBERED = 64  # answers
_QUEUED_IN_A_ROW = 4
_SLACK = 0.25  # seconds by which a wait must be longer than usual to count


class Concurrency:
    """The most calls at once. It is raised in doubling steps for as long as none is refused."""

    def __init__(self) -> None:
        self.limit: int | None = None
        self._step = 1
        self._answers = 0
        self._proof = _FIRST_PROOF
        self._proven: int | None = None  # the limit before its last rise
        self._refused_beside: int | None = None
        self._taken_beside: deque[int] = deque(maxlen=_REMEMBERED)

    def lower(self, limit: int) -> None:
        if self.limit is not None and limit < self.limit:
            self._proof = min(2 * self._proof, _LONGEST_PROOF)
        self.limit = self._proven = max(min(limit, self.limit or limit), 1)
        self._step, self._answers = 1, 0

    def forget(self) -> None:
        self.limit, self._proven, self._proof = None, None, _FIRST_PROOF

    def explains_refusal(self, others: int, in_a_row: bool) -> bool:
        """Whether a refusal that names no limit is likely due to the `others` in flight."""
        same = others == self._refused_beside
        self._refused_beside = others
        if others <= max(self._taken_beside, default=0):
            return False
        if self._proven is not None and others >= self._proven:
            return True
        return same and in_a_row

    def answered(self, ahead: int, still_ahead: int) -> None:
        """`ahead` calls were in flight when it was sent, and `still_ahead` of them remain."""
        # Refusals come at once, so the endpoint had accepted all that remain, and this one too.
        self._taken_beside.append(still_ahead)
        if ahead + 1 != self.limit:
            return
        self._answers += 1
        if self._answers >= self._proof:
            if self._step > 1:  # the last rise held, so the limit may well have gone
                self._proof = _FIRST_PROOF
            self._proven = self.limit
            self.limit = ahead + 1 + self._step
            self._step, self._answers = 2 * self._step, 0
            if self.limit > _FORGOTTEN:
                self.forget()


class LineDetector:
    """Tells a server that makes calls stand in line from one that is only slow.

    In a line, replies begin in the order of their calls, and far later than that of a lone call.
    Since a slow server can look alike, a lowered limit must shorten the wait, or it is lifted.
    """

    def __init__(self, concurrency: Concurrency) -> None:
        self._concurrency = concurrency
        self._usual = math.inf  # the wait of a call that stands behind none
        self._in_a_row = 0
        self._to_check: tuple[float, float] | None = None  # when it was lowered, and at what wait

    def began(self, sent: float, now: float, *, ahead: int, in_turn: bool, replying: int) -> None:
        """A reply has begun, beside `replying` others. `ahead` calls were in flight at `sent`."""
        wait = now - sent
        if self._to_check:
            lowered_at, wait_then = self._to_check
            if sent < lowered_at:
                return
            self._to_check = None
            if wait > 0.8 * wait_then:
                self._concurrency.forget()
                self._usual = wait
        if not ahead or wait < self._usual:
            self._usual = wait
        queued = in_turn and wait > 2 * self._usual + _SLACK
        self._in_a_row = self._in_a_row + 1 if queued else 0
        if self._in_a_row >= _QUEUED_IN_A_ROW:
            served = max(replying + 1, round((ahead + 1) * self._usual / wait))
            # One more than it serves, so that the server never stands idle.
            if 2 * (served + 1) <= ahead + 1:
                self._concurrency.lower(served + 1)
                self._to_check, self._in_a_row = (now, wait), 0
