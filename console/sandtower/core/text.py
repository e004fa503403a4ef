"""Untrusted text, made safe to store and to show."""

import hashlib
import re
import unicodedata
from itertools import islice

_NOT_PLAIN = re.compile(r"[^\x20-\x7e\n\t]")
_WORD = re.compile(r"\S+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"})
# Letters and marks by category, which a terminal nevertheless draws as nothing.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def is_hidden(char: str) -> bool:
    """Whether a character steers the terminal, reorders text or cannot be told from a space."""
    if char in " \n\t":
        return False
    return unicodedata.category(char) in _HIDDEN_CATEGORIES or bool(_BLANKS.match(char))


def has_hidden(text: str) -> bool:
    return any(is_hidden(match[0]) for match in _NOT_PLAIN.finditer(text))


def visible(text: str) -> str:
    """Spell out every hidden character, as in `<U+202E>`. Newlines and tabs stay.

    All text from a model, a container or a file passes through here on its way to a terminal.
    """
    return _NOT_PLAIN.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    char = match[0]
    return f"<U+{ord(char):04X}>" if is_hidden(char) else char


def one_line(text: str, width: int = 200) -> str:
    """Visible text on one line of at most `width` characters."""
    words = islice(_WORD.finditer(text), width + 1)
    line = visible(" ".join(word[0][: width + 1] for word in words)[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which UTF-8 and JSON cannot carry."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def clip(text: str, limit: int, dropped: int = 0) -> str:
    """Keep the head and the tail within `limit` bytes, and mark the cut.

    `dropped` counts bytes that were already cut from the middle, so the mark tells the whole loss.
    """
    data = text.encode()
    if len(data) <= limit:
        return text
    half = max(limit - 64, 2) // 2
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    cut = len(data) - len((head + tail).encode()) + dropped
    return f"{head}\n[... {cut:,} bytes cut ...]\n{tail}"
