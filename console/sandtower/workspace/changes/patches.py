"""Changes in git's patch format: exact, or for people to read."""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import Iterable, Iterator

from sandtower.core.changes import FileMode
from sandtower.core.diffs import edits_between, hunks
from sandtower.core.text import visible
from sandtower.core.units import format_size
from sandtower.workspace.changes.pairs import (
    EntryChange,
    ReadFile,
    content_of,
    is_binary,
    lines_of,
    mode_of,
)
from sandtower.workspace.manifest import Entry, public_path, raw

GIT_MODES: dict[FileMode, str] = {"file": "100644", "executable": "100755", "link": "120000"}

_CONTEXT = 3
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_NEEDS_ESCAPE = re.compile(rb'[^\x20-\x7e]|["\\]')
_ESCAPES = {b"\t": rb"\t", b"\n": rb"\n", b'"': rb"\"", b"\\": rb"\\"}
# A line of a binary patch holds up to 52 bytes in 65 characters, after a letter that counts them.
_LINE_BYTES, _LINE_WIDTH = 52, 65
_COUNTS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_PIECE_BYTES = 1024 * _LINE_BYTES


def exact_patch(changes: Iterable[EntryChange], read: ReadFile) -> Iterator[bytes]:
    """The pieces of a patch that `git apply` takes."""
    for change in _one_type_each(changes):
        yield from (line.encode() for line in _header(change, exact=True))
        if change.keeps_content:
            continue
        before, after = content_of(change.old, read), content_of(change.new, read)
        yield _index_line(change, before, after).encode()
        if is_binary(before) or is_binary(after):
            yield b"GIT binary patch\n"
            yield from _literal(after)
            yield from _literal(before)
        elif before or after:
            yield _file_names(change, exact=True).encode()
            yield _hunks(before, after)


def readable_patch(changes: Iterable[EntryChange], read: ReadFile) -> str:
    """Binary files are summarised, and large ones are not read. It is safe on a terminal."""
    parts: list[str] = []
    for change in _one_type_each(changes):
        parts += _header(change, exact=False)
        if change.keeps_content:
            continue
        sizes = " -> ".join(format_size(entry.size) for entry in change.entries)
        if change.is_large:
            parts.append(f"Too large to compare: {sizes}\n")
            continue
        before, after = content_of(change.old, read), content_of(change.new, read)
        if is_binary(before) or is_binary(after):
            parts.append(f"Binary file: {sizes}\n")
        elif before or after:
            # Carriage returns are shown only where they could be what changed.
            if all(text.count(b"\n") == text.count(b"\r\n") for text in (before, after)):
                before, after = before.replace(b"\r\n", b"\n"), after.replace(b"\r\n", b"\n")
            parts.append(_file_names(change, exact=False))
            parts.append(_hunks(before, after).decode(errors="backslashreplace"))
    return "".join(map(visible, parts))


def _one_type_each(changes: Iterable[EntryChange]) -> Iterator[EntryChange]:
    """Git writes a file that became a link, or the reverse, as a deletion and an addition."""
    for change in changes:
        if change.old and change.new and change.old.kind != change.new.kind:
            yield EntryChange(change.old, None)
            yield EntryChange(None, change.new)
        else:
            yield change


def _header(change: EntryChange, exact: bool) -> Iterator[str]:
    first, last = change.entries[0], change.entries[-1]
    yield f"diff --git {_quoted(f'a/{first.path}', exact)} {_quoted(f'b/{last.path}', exact)}\n"
    if change.old is None:
        yield f"new file mode {_git_mode(last)}\n"
    elif change.new is None:
        yield f"deleted file mode {_git_mode(first)}\n"
    elif mode_of(first) != mode_of(last):
        yield f"old mode {_git_mode(first)}\nnew mode {_git_mode(last)}\n"
    if change.kind == "renamed":
        yield f"rename from {_quoted(first.path, exact)}\nrename to {_quoted(last.path, exact)}\n"


def _index_line(change: EntryChange, before: bytes, after: bytes) -> str:
    old, new = change
    ids = f"{_object_id(before) if old else '0' * 40}..{_object_id(after) if new else '0' * 40}"
    if old and new and mode_of(old) == mode_of(new):
        return f"index {ids} {_git_mode(new)}\n"
    return f"index {ids}\n"


def _file_names(change: EntryChange, exact: bool) -> str:
    lines = []
    for mark, side, entry in (("---", "a", change.old), ("+++", "b", change.new)):
        name = _quoted(f"{side}/{entry.path}", exact) if entry else "/dev/null"
        # The tab tells where a name with spaces ends.
        lines.append(f"{mark} {name}\t\n" if exact and " " in name else f"{mark} {name}\n")
    return "".join(lines)


def _hunks(before: bytes, after: bytes) -> bytes:
    old, new = lines_of(before), lines_of(after)
    text = bytearray()
    for header, lines in hunks(old, new, edits_between(old, new), _CONTEXT):
        text += f"{header}\n".encode()
        for sign, line in lines:
            text += sign.encode() + (line if line.endswith(b"\n") else line + _NO_NEWLINE)
    return bytes(text)


def _literal(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data, 1)
    for start in range(0, len(packed), _PIECE_BYTES):
        piece = packed[start : start + _PIECE_BYTES]
        text = base64.b85encode(piece, pad=True)
        lines = []
        for number, offset in enumerate(range(0, len(text), _LINE_WIDTH)):
            count = min(_LINE_BYTES, len(piece) - number * _LINE_BYTES)
            lines.append(b"%c%b\n" % (_COUNTS[count - 1], text[offset : offset + _LINE_WIDTH]))
        yield b"".join(lines)
    yield b"\n"


def _quoted(path: str, exact: bool) -> str:
    if not exact:
        return public_path(path).replace("\n", "\\n")
    name = raw(path)
    escaped = _NEEDS_ESCAPE.sub(lambda m: _ESCAPES.get(m[0], b"\\%03o" % m[0][0]), name)
    return path if escaped == name else f'"{escaped.decode()}"'


def _git_mode(entry: Entry) -> str:
    return GIT_MODES[mode_of(entry)]


def _object_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()
