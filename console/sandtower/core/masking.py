"""Replacing secrets, and other texts that must not be shown, with marks."""

import copy
import functools
import re
from collections.abc import Iterable, Mapping

# Shorter values, such as the 1 of DEBUG=1, are no secret, and masking them would garble output.
SHORTEST_SECRET = 4


def any_of(texts: Iterable[str]) -> str:
    """A pattern for any one of the texts. Where one begins another, the longer is matched."""
    longest_first = sorted(texts, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first))})" if longest_first else "(?!)"


class Marks:
    """Replaces each of some texts with its mark, in one pass, so that no mark is masked again."""

    def __init__(self, marks: Mapping[str, str], *, whole_words: bool = False) -> None:
        self._marks = marks
        self._whole_words = whole_words

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        texts = any_of(self._marks)
        # A word after a bracket may be a mark that is already there.
        return re.compile(rf"(?<![\w\[]){texts}(?!\w)" if self._whole_words else texts)

    def apply(self, text: str) -> str:
        if not any(hidden in text for hidden in self._marks):  # far quicker than the pattern
            return text
        return self.pattern.sub(lambda match: self._marks[match[0]], text)


class Masker:
    """Keeps the values of `--env` variables out of everything that leaves a sandbox.

    It replaces each with `[masked NAME]`, in whole texts or in one stream of pieces.
    """

    def __init__(self, secrets: Mapping[str, str]) -> None:
        marks = {
            form: f"[masked {name}]"
            for name, value in secrets.items()
            for form in _forms(value)
            if len(form) >= SHORTEST_SECRET
        }
        self._replace(marks)
        self.longest = max(map(len, marks), default=0)

    def _replace(self, marks: Mapping[str, str]) -> None:
        self._secrets = marks
        self._marks = Marks(marks)
        self._held = ""

    def again(self) -> "Masker":
        """A masker for a second pass over what this one gives, which leaves its marks alone."""
        second = copy.copy(self)
        second._replace({mark: mark for mark in self._secrets.values()} | dict(self._secrets))
        return second

    def mask(self, text: str) -> str:
        return self._marks.apply(text)

    def mask_start(self, text: str) -> str:
        """Mask a text that was cut short, perhaps in the middle of a secret."""
        return self.mask(text[: self._settled(text)])

    def feed(self, piece: str) -> str:
        """The stream so far, less any ending that could still grow into a secret."""
        text = self._held + piece
        settled = self._settled(text)
        self._held = text[settled:]
        return self.mask(text[:settled])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self.mask(held)

    def _settled(self, text: str) -> int:
        """The length of the start of `text` that is masked the same whatever follows."""
        starts = sorted(start for secret in self._secrets for start in _open_starts(text, secret))
        if not starts:
            return len(text)
        for match in self._marks.pattern.finditer(text):
            if not starts or match.start() >= starts[0]:
                break
            starts = [start for start in starts if start >= match.end()]
        return starts[0] if starts else len(text)


def _forms(value: str) -> set[str]:
    """A value as `print` shows it, trimmed, and escaped as in a printed dictionary."""
    return {value, value.strip(), repr(value)[1:-1]}


def _open_starts(text: str, secret: str) -> list[int]:
    """Where `text` ends in an unfinished `secret`."""
    starts = []
    start = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
    while start >= 0:
        if secret.startswith(text[start:]):
            starts.append(start)
        start = text.find(secret[0], start + 1)
    return starts
