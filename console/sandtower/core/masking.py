"""Keeps the values of `--env` variables out of everything that leaves a sandbox."""

import re
from collections.abc import Mapping

# Shorter values, such as the 1 of DEBUG=1, are no secret, and masking them would garble output.
SHORTEST_SECRET = 4


class Masker:
    """Replaces each secret with `[masked NAME]`, in whole texts or in one stream of pieces."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._marks = {
            form: f"[masked {name}]"
            for name, value in secrets.items()
            for form in _forms(value)
            if len(form) >= SHORTEST_SECRET
        }
        longest_first = sorted(self._marks, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._held = ""
        self.longest = max(map(len, self._marks), default=0)

    def mask(self, text: str) -> str:
        if not any(secret in text for secret in self._marks):
            return text
        return self._pattern.sub(lambda match: self._marks[match[0]], text)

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
        starts = sorted(start for secret in self._marks for start in _open_starts(text, secret))
        if not starts:
            return len(text)
        for match in self._pattern.finditer(text):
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
