"""The frames in which the programs in `guest` send their messages."""

import struct

from sandtower.core.units import MIB

_HEADER = struct.Struct(">BxxxI")
_LARGEST_FRAME = 2 * MIB


class BadFrame(Exception):
    """The stream does not hold frames, or one is too large to accept."""


class FrameParser:
    """Splits a stream into frames, each a kind, three zeros, a length and the payload."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The frames that `data` completes, each as its kind and its payload."""
        self._buffer += data
        frames = []
        while len(self._buffer) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._buffer)
            if size > _LARGEST_FRAME:
                raise BadFrame(f"a frame of {size} bytes")
            end = _HEADER.size + size
            if len(self._buffer) < end:
                break
            frames.append((kind, bytes(self._buffer[_HEADER.size : end])))
            del self._buffer[:end]
        return frames
