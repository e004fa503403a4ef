"""Connections, bytes and rates for each host."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sandtower.core.readings import HostTraffic

_HOSTS_KEPT = 200
_SHORTEST_SPAN = 0.5  # over less, a rate is mostly noise


@dataclass
class Meter:
    """The counters of one host and port."""

    connections: int = 0
    sent: int = 0
    received: int = 0
    send_rate: float = 0.0
    receive_rate: float = 0.0
    _marked: tuple[int, int] = (0, 0)

    def mark(self, span: float) -> None:
        sent, received = self._marked
        self.send_rate = (self.sent - sent) / span
        self.receive_rate = (self.received - received) / span
        self._marked = (self.sent, self.received)


class Traffic:
    """A task's meters, of which only so many are kept."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._meters: dict[tuple[str, int], Meter] = {}
        self._now = now
        self._marked = now()

    @contextmanager
    def connection(self, host: str, port: int) -> Iterator[Meter]:
        if (host, port) not in self._meters and len(self._meters) >= _HOSTS_KEPT:
            self._forget_one()
        meter = self._meters.setdefault((host, port), Meter())
        meter.connections += 1
        try:
            yield meter
        finally:
            meter.connections -= 1

    def read(self) -> tuple[HostTraffic, ...]:
        """In the order of first contact. Rates cover the time since the reading before."""
        span = self._now() - self._marked
        if span >= _SHORTEST_SPAN:
            self._marked += span
            for meter in self._meters.values():
                meter.mark(span)
        return tuple(
            HostTraffic(
                host=host,
                port=port,
                connections=meter.connections,
                sent=meter.sent,
                received=meter.received,
                send_rate=meter.send_rate,
                receive_rate=meter.receive_rate,
            )
            for (host, port), meter in self._meters.items()
        )

    def _forget_one(self) -> None:
        """The quietest goes, so that many small requests cannot hide a large transfer."""
        meters = self._meters
        idle = [key for key, meter in meters.items() if not meter.connections]
        if idle:
            del meters[min(idle, key=lambda key: meters[key].sent + meters[key].received)]
