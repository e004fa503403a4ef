"""A snapshot's list of entries, and its stored form."""

import contextlib
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sandtower.core.errors import SandtowerError
from sandtower.core.text import one_line
from sandtower.sandbox.api import PRIVATE_FOLDER

FORMAT = 2

_LONGEST_PATH = 1024
_LONGEST_NAME = 255
_LONGEST_TARGET = 1024
_LATEST_TIME = 2**33 - 1
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_NAMES_SHOWN = 5

# Why something in a workspace is left out of a snapshot.
BAD_PATH = "the path is too long or leaves the workspace"
BAD_TARGET = "the link's target is not a usable path"
SPECIAL = "pipes, sockets and devices are not kept"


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
        return _is_private(self.path)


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


def is_storable_target(target: str) -> bool:
    return 0 < len(raw(target)) <= _LONGEST_TARGET and "\0" not in target


def public_path(path: str) -> str:
    """A path as it is listed and exported: a byte that is not UTF-8 is spelt as in `%FF`."""
    return _RAW_BYTE.sub(lambda match: f"%{ord(match[0]) - 0xDC00:02X}", path)


def folded(path: str) -> str:
    """The same for all the spellings that a disk such as a Mac's takes for one name."""
    return unicodedata.normalize("NFD", path).casefold()


def shown(path: str) -> str:
    """A path for a message."""
    return one_line(public_path(path))


def shown_up_to(most: int, paths: list[str]) -> str:
    """The first paths for a message, and a count of the others."""
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(map(shown, paths[:most])) + more


class Omissions:
    """Paths that were left out, as one warning for each reason."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._paths.values())

    def add(self, path: str, reason: str) -> None:
        self._paths.setdefault(reason, []).append(path[: 2 * _LONGEST_PATH])

    def warnings(self) -> list[str]:
        return [_left_out(paths, reason) for reason, paths in self._paths.items()]

    def losses(self) -> str:
        """The warnings about result files alone. A pipe holds no data, so it is no loss."""
        lines = []
        for reason, paths in self._paths.items():
            lost = [path for path in paths if not _is_private(path)]
            if lost and reason != SPECIAL:
                lines.append(_left_out(lost, reason))
        return " ".join(lines)


def encode(entries: Iterable[Entry]) -> bytes:
    return _compact({"format": 1, "entries": _in_order(entries)})


def encode_part(entries: Iterable[Entry]) -> bytes:
    return encode(entries) + b"\n"


def encode_index(parts: Iterable[str]) -> bytes:
    return _compact({"format": 2, "parts": list(parts)})


def parts_of(data: bytes) -> list[str]:
    """The blobs that hold a manifest's entries. There are none if it holds them itself."""
    if data.startswith(b'{"format":1,'):
        return []
    with _decoding():
        manifest = json.loads(data)
        if manifest["format"] > FORMAT:
            raise SandtowerError(
                f"This snapshot has format {manifest['format']}, from a newer Sandtower. "
                "Upgrade to read it.",
                "store",
            )
        return [str(name) for name in manifest["parts"]]


def decode(data: bytes) -> list[Entry]:
    """The entries of a manifest that has no parts, or of all its parts, one after another."""
    with _decoding():
        parts = [json.loads(line)["entries"] for line in data.splitlines()]
        entries = [Entry(*fields) for part in parts for fields in part]
        if not all(is_storable(entry.path) for entry in entries):
            raise ValueError
    return _in_order(entries) if len(parts) > 1 else entries


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        text = "What is stored under that name is not a snapshot."
        raise SandtowerError(text, "store") from error


def _in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.path.split("/"))


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _is_private(path: str) -> bool:
    return path.partition("/")[0] == PRIVATE_FOLDER


def _left_out(paths: list[str], reason: str) -> str:
    return f"Left out {shown_up_to(_NAMES_SHOWN, paths)}: {reason}."
