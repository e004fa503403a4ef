"""The paths that a repository tracks, read from its index file without running git."""

import struct

_STAT_BYTES = 40
_ID_BYTES = (20, 32)  # SHA-1 and SHA-256
_EXTENDED, _NAME_LENGTH = 0x4000, 0xFFF


def tracked_paths(index: bytes) -> set[str] | None:
    """None if the index is damaged, or does not list every path, as a split or sparse one."""
    for id_bytes in _ID_BYTES:
        try:
            return _read(index, id_bytes)
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _read(index: bytes, id_bytes: int) -> set[str]:
    signature, version, count = struct.unpack_from(">4sII", index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    paths, path, position = set(), b"", 12
    for _ in range(count):
        start = position
        (flags,) = struct.unpack_from(">H", index, start + _STAT_BYTES + id_bytes)
        position += _STAT_BYTES + id_bytes + (4 if flags & _EXTENDED else 2)
        kept = b""
        if version == 4:  # A path is the one before it, less some bytes, and then its own.
            dropped, position = _number(index, position)
            kept = path[: len(path) - dropped]
        end = index.index(b"\0", position)
        path = kept + index[position:end]
        if min(len(path), _NAME_LENGTH) != flags & _NAME_LENGTH:
            raise ValueError
        paths.add(path.decode(errors="surrogateescape"))
        position = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    while position < len(index) - id_bytes:
        extension, size = struct.unpack_from(">4sI", index, position)
        if not extension[:1].isupper():  # which marks one that a reader must understand
            raise ValueError
        position += 8 + size
    if position != len(index) - id_bytes:
        raise ValueError
    return paths


def _number(index: bytes, position: int) -> tuple[int, int]:
    """A number of varying length, and the position after it."""
    value = -1
    for offset in range(position, position + 4):
        value = (value + 1) << 7 | index[offset] & 0x7F
        if not index[offset] & 0x80:
            return value, offset + 1
    raise ValueError
