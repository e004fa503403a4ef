"""Image files that a task has made, such as its charts."""

import re
import struct

from sandtower.core.model import Model
from sandtower.core.units import MIB, format_size

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MOST_BYTES = 16 * MIB
MOST_PIXELS = 25_000_000
LONGEST_SIDE = 20_000

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_SIZE = struct.Struct(">II")


class Picture(Model):
    """A file of a snapshot that is named like an image. Its bytes are untrusted."""

    path: str
    blob: str
    size: int
    # What a PNG claims, so that room can be left for it before it is read. Zero if unknown.
    width: int = 0
    height: int = 0

    @property
    def refusal(self) -> str | None:
        """Why it is not even fetched, if that is so."""
        if self.size > MOST_BYTES:
            return f"It is too large to show: the limit is {format_size(MOST_BYTES)}."
        return too_many_pixels(self.width, self.height)


def is_picture_name(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def too_many_pixels(width: int, height: int) -> str | None:
    if width * height <= MOST_PIXELS and max(width, height) <= LONGEST_SIDE:
        return None
    return (
        f"It is too large to show: {width:,} by {height:,} pixels, where the limits are "
        f"{MOST_PIXELS:,} in all and {LONGEST_SIDE:,} on a side."
    )


def claimed_size(start: bytes) -> tuple[int, int]:
    """The width and the height in a PNG's header, or zeros for any other file."""
    if not start.startswith(_PNG_START) or len(start) < len(_PNG_START) + _PNG_SIZE.size:
        return 0, 0
    width, height = _PNG_SIZE.unpack_from(start, len(_PNG_START))
    return width, height


def natural_order(path: str) -> list[str | int]:
    """A key by which `chart-2.png` comes before `chart-10.png`."""
    parts = re.split("([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
