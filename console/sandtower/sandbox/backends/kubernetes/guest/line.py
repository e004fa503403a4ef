"""Frames that arrive once and in order, however often the connection under them is cut.

Each frame has a number, and says how many of the other side's have arrived. A new connection
begins with all that is unconfirmed, and the other side drops what it has had. Both ends use this.
"""

from __future__ import annotations

import collections
import struct

from sandtower.sandbox.backends.kubernetes.guest.names import BEAT, LARGEST_FRAME

_HEADER = struct.Struct(">BIQQI")  # kind, errand, number, frames heard, size


class Garbled(Exception):
    """The bytes are not frames, or some are missing."""


class FrameLine:
    """One end. It does no I/O: its user writes `outbox`, and gives `hear` what it reads."""

    def __init__(self) -> None:
        self.outbox = bytearray()
        self._inbox = bytearray()
        self._unconfirmed: collections.deque[bytes] = collections.deque()
        self._said = self._heard = 0

    @property
    def has_heard(self) -> bool:
        return self._heard > 0

    def say(self, kind: int, errand: int = 0, payload: bytes = b"") -> None:
        self._said += 1
        frame = _HEADER.pack(kind, errand, self._said, self._heard, len(payload)) + payload
        self._unconfirmed.append(frame)
        self.outbox += frame

    def beat(self) -> None:
        """A sign of life, which has no number and is never sent again."""
        self.outbox += _HEADER.pack(BEAT, 0, 0, self._heard, 0)

    def reconnect(self) -> None:
        self._inbox.clear()
        self.outbox = bytearray().join(self._unconfirmed)
        self.beat()

    def hear(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The kind, the errand and the payload of each new frame that `data` completes."""
        self._inbox += data
        frames = []
        while len(self._inbox) >= _HEADER.size:
            kind, errand, number, confirmed, size = _HEADER.unpack_from(self._inbox)
            if size > LARGEST_FRAME or number > self._heard + 1 or confirmed > self._said:
                raise Garbled
            end = _HEADER.size + size
            if len(self._inbox) < end:
                break
            if kind == BEAT or number > self._heard:
                frames.append((kind, errand, bytes(self._inbox[_HEADER.size : end])))
            self._heard = max(self._heard, number)
            del self._inbox[:end]
            while len(self._unconfirmed) > self._said - confirmed:
                self._unconfirmed.popleft()
        return frames
