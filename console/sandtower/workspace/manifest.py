"""A snapshot's list of entries, and its stored form."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sandtower.core.errors import SandtowerError
from sandtower.core.text import one_line
from sandtower.sandbox.api import PRIVATE_FOLDER

FORMAT = 1

_LONGEST_PATH = 1024
_LONGEST_NAME = 255
_LATEST_TIME = 2**33 - 1
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_NAMES_SHOWN = 5


class Entry(NamedTuple):
    """One file, folder or link of a snapshot."""

    path: str
    kind: Literal["file", "folder", "link"]
    mode: int
    mtime: int
    size: int = 0
    content: str = ""  # a file's blob, or a link's target

    @property
    def private(self) -> bool:
        return self.path.partition("/")[0] == PRIVATE_FOLDER


def make_entry(
    path: str, kind: Literal["file", "folder", "link"], mode: int, mtime: float, target: str = ""
) -> Entry:
    """An entry that its owner can edit, with no special bits and a time that any host can set."""
    mode = mode & 0o755 | (0o600 if kind == "file" else 0o700)
    seconds = int(min(mtime, _LATEST_TIME)) if mtime > 0 else 0
    return Entry(path, kind, mode, seconds, content=target)


def raw(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def is_storable(path: str) -> bool:
    """Whether a path stays inside its folder, and is short enough to be made again."""
    data = raw(path)
    return len(data) <= _LONGEST_PATH and all(
        part not in (b"", b".", b"..") and b"\0" not in part and len(part) <= _LONGEST_NAME
        for part in data.split(b"/")
    )


def public_path(path: str) -> str:
    """A path as it is listed and exported: a byte that is not UTF-8 is spelt as in `%FF`."""
    return _RAW_BYTE.sub(lambda match: f"%{ord(match[0]) - 0xDC00:02X}", path)


def shown(path: str) -> str:
    """A path for a message."""
    return one_line(public_path(path))


class Omissions:
    """Paths that were left out, as one warning for each reason."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}

    def add(self, path: str, reason: str) -> None:
        self._paths.setdefault(reason, []).append(path[:_LONGEST_PATH])

    def warnings(self) -> list[str]:
        lines = []
        for reason, paths in self._paths.items():
            more = f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else ""
            lines.append(f"Left out {', '.join(map(shown, paths[:_NAMES_SHOWN]))}{more}: {reason}.")
        return lines


def encode(entries: Iterable[Entry]) -> bytes:
    ordered = sorted(entries, key=lambda entry: entry.path.split("/"))
    return json.dumps({"format": FORMAT, "entries": ordered}, separators=(",", ":")).encode()


def decode(data: bytes) -> list[Entry]:
    try:
        manifest = json.loads(data)
        if manifest["format"] > FORMAT:
            raise SandtowerError(
                f"This snapshot has format {manifest['format']}, from a newer Sandtower. "
                "Upgrade to read it.",
                "store",
            )
        entries = [Entry(*fields) for fields in manifest["entries"]]
        if all(is_storable(entry.path) for entry in entries):
            return entries
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise SandtowerError("What is stored under that name is not a snapshot.", "store")
