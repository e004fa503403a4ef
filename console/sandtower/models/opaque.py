"""Putting together the fields of a provider's own, which a stream brings in pieces."""

from typing import Any

from sandtower.models.stream import Json

_WORDS = ("text", "summary", "thinking")


def merge_own(kept: Json, delta: Json, standard: tuple[str, ...]) -> int:
    """Keep the fields that are the provider's own. Returns how much of them came."""
    size = 0
    for name, value in delta.items():
        if name not in standard and value not in (None, "", [], {}):
            kept[name] = _merged(kept.get(name), value)
            size += _size(value)
    return size


def _merged(old: Any, new: Any) -> Any:
    """A streamed field so far, with its next piece."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            if old and _continues(old[-1], item):
                words = {k: old[-1].get(k, "") + item[k] for k in _WORDS if item.get(k)}
                old[-1] |= {name: value for name, value in item.items() if value} | words
            else:
                old.append(item)
        return old
    if isinstance(old, str) and isinstance(new, str) and old != new:
        return old + new
    return old if new is None else new


def _continues(last: Any, item: Any) -> bool:
    """Whether an item of a list carries on the words of the one before it."""
    if not (isinstance(last, dict) and isinstance(item, dict)) or last.get("signature"):
        return False
    same = all(last.get(name) == item.get(name) for name in ("type", "index"))
    return same and any(isinstance(last.get(name), str) for name in _WORDS)


def _size(value: Any) -> int:
    """The length of the texts in a field. Any other value counts as one character."""
    if isinstance(value, dict):
        return sum(1 if name in ("type", "format") else _size(value[name]) for name in value)
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str) else 1
