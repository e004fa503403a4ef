"""The ways in which providers limit calls. Each takes the time, so a simulation can use it too."""

import math
from collections import deque
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Verdict:
    status: int = 200
    words: str = ""
    headers: dict = field(default_factory=dict)


def too_many(retry_after=None, **headers):
    waits = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}
    return Verdict(429, "Too many requests", waits | headers)


class Unlimited:
    """`in_flight` counts the calls that were let in and have not ended."""

    def judge(self, now, tokens, in_flight):
        return Verdict()


class FixedWindow:
    """So many calls in each period of the clock."""

    def __init__(self, calls, period=1.0, retry_after=1):
        self._calls, self._period, self._retry_after = calls, period, retry_after
        self._window, self._used = None, 0

    def judge(self, now, tokens, in_flight):
        if self._window != now // self._period:
            self._window, self._used = now // self._period, 0
        if self._used >= self._calls:
            left = math.ceil(self._period - now % self._period)
            return too_many(left if self._retry_after == "true" else self._retry_after)
        self._used += 1
        return Verdict()


class SlidingWindow:
    """So many calls in any period. With `counts_refusals`, a refused call uses up one too."""

    def __init__(self, calls, period=1.0, retry_after=1, counts_refusals=False):
        self._calls, self._period, self._retry_after = calls, period, retry_after
        self._counts_refusals = counts_refusals
        self._times = deque()

    def judge(self, now, tokens, in_flight):
        while self._times and self._times[0] <= now - self._period:
            self._times.popleft()
        refused = len(self._times) >= self._calls
        if not refused or self._counts_refusals:
            self._times.append(now)
        return too_many(self._retry_after) if refused else Verdict()


class TokenBucket:
    """Refills at `rate` a second. It counts "requests" or "tokens", and `tells` it in headers."""

    def __init__(self, rate, size, counts="requests", tells=False, retry_after=None):
        self._rate, self._size, self._counts = rate, size, counts
        self._tells, self._retry_after = tells, retry_after
        self._left, self._at = size, None

    def judge(self, now, tokens, in_flight):
        if self._at is not None:
            self._left = min(self._left + (now - self._at) * self._rate, self._size)
        self._at, cost = now, tokens if self._counts == "tokens" else 1
        refused = self._left < cost
        self._left -= 0 if refused else cost
        figures = {
            "limit": str(self._size),
            "remaining": str(int(self._left)),
            "reset": f"{(self._size - self._left) / self._rate:.3f}s",
        }
        headers = {f"x-ratelimit-{name}-{self._counts}": text for name, text in figures.items()}
        headers = headers if self._tells else {}
        return too_many(self._retry_after, **headers) if refused else Verdict(headers=headers)


class AtOnce:
    """Refuses a call while so many are in flight."""

    def __init__(self, calls, words="Too many requests"):
        self._calls, self._words = calls, words

    def judge(self, now, tokens, in_flight):
        return Verdict(429, self._words) if in_flight >= self._calls else Verdict()


class During:
    """One limit, or one verdict, for a span of seconds after the first call. Otherwise none."""

    def __init__(self, start, end, limit):
        self._start, self._end, self._limit = start, end, limit
        self._first = None

    def judge(self, now, tokens, in_flight):
        self._first = now if self._first is None else self._first
        if not self._start <= now - self._first < self._end:
            return Verdict()
        limit = self._limit
        return limit if isinstance(limit, Verdict) else limit.judge(now, tokens, in_flight)
