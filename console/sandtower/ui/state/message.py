"""A line for the footer, whose time runs from when it is first drawn."""

import time

_LEAST = 2.0  # a key that was already on its way does not sweep it off


class Message:
    def __init__(self, text: str = "", ink: str = "") -> None:
        self.ink = ink
        self._text = text
        self._lasts = 12.0 if ink else 4.0
        self._drawn: float | None = None

    def read(self) -> str:
        """The text, or nothing once its time is up."""
        self._drawn = self._drawn or time.monotonic()
        return self._text if time.monotonic() - self._drawn < self._lasts else ""

    def dismiss(self) -> None:
        self._lasts = _LEAST
