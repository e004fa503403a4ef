"""Sends a block's output to the host, less the part of a flood that the host would only drop."""

from __future__ import annotations

import time

from sandtower.sandbox.guest.layout import GAP, OUTPUT
from sandtower.sandbox.guest.wire import send, tell

_INTERVAL = 0.5
_FRAME = 1 << 20
_LONGEST_TAIL = 8 << 20


class Outlet:
    """The first `kept` bytes go at once. After that, twice a second, the newest half as many."""

    def __init__(self, kept: int) -> None:
        self._allowance = kept
        self._tail = min(kept // 2, _LONGEST_TAIL)
        self._backlog = bytearray()
        self._skipped = 0
        self._due = 0.0

    def write(self, data: bytes) -> None:
        if self._allowance > 0:
            self._allowance -= len(data)
            send(OUTPUT, data)
            return
        self._backlog += data
        excess = max(len(self._backlog) - self._tail, 0)
        self._skipped += excess
        del self._backlog[:excess]

    def patience(self) -> float | None:
        """Seconds until `flush` is due, if there is anything to flush."""
        return max(self._due - time.monotonic(), 0) if self._backlog else None

    def flush(self) -> None:
        if self._skipped:
            tell(GAP, self._skipped)
        for start in range(0, len(self._backlog), _FRAME):
            send(OUTPUT, bytes(self._backlog[start : start + _FRAME]))
        self._backlog.clear()
        self._skipped, self._due = 0, time.monotonic() + _INTERVAL
