"""Keeps a key that was meant for something else from deciding anything."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakSet

QUIET = 0.4
# A held key falls silent for up to this long before it starts to repeat, which can pass for quiet.
_REPEAT_DELAY = 1.0
_REPEAT_GAP = 0.15


class Keyboard:
    """When the keyboard was last used. Times are those of the presses, not of their handling."""

    def __init__(self) -> None:
        self.guards: WeakSet[KeyGuard] = WeakSet()
        self._presses = 0
        self._key, self._at = "", 0.0
        self._repeated = False

    def press(self, key: str, at: float) -> None:
        self._repeated = key == self._key and at - self._at < _REPEAT_DELAY
        self._key, self._at = key, at
        self._presses += 1
        for guard in self.guards:
            guard.press(at)

    def stray(self) -> None:
        """Input that means nothing here shows that the operator believes to be somewhere else."""
        for guard in self.guards:
            guard.disarm()

    async def deliberate(self) -> bool:
        """False if the latest press turns out to be the first repeat of a held key."""
        presses = self._presses
        if self._repeated:
            await asyncio.sleep(_REPEAT_GAP)
        return self._presses == presses


class KeyGuard:
    """Arms once the same thing has been shown for a while with the keyboard quiet."""

    def __init__(self, keyboard: Keyboard, now: Callable[[], float] = time.monotonic) -> None:
        self._keyboard = keyboard
        self._now = now
        self._subject: object = None
        self._quiet_since = 0.0
        self._armed = False
        keyboard.guards.add(self)

    def show(self, subject: object) -> None:
        """Say what is in front of the operator. None is nothing, and never arms."""
        if subject != self._subject:
            self._subject = subject
            self.disarm()

    def disarm(self) -> None:
        self._armed, self._quiet_since = False, self._now()

    def press(self, at: float) -> None:
        """Note a press. It counts only if the guard was armed when the key went down."""
        self._armed = self._subject is not None and (self._armed or at >= self._quiet_since + QUIET)
        if not self._armed:
            self._quiet_since = max(self._quiet_since, at)

    @property
    def wait(self) -> float | None:
        """Seconds until it arms: 0 if it has, and None if nothing is shown."""
        if self._subject is None:
            return None
        return 0.0 if self._armed else max(self._quiet_since + QUIET - self._now(), 0.0)

    @property
    def armed(self) -> bool:
        return self.wait == 0

    async def admits(self) -> bool:
        """Whether the latest press may decide what is shown."""
        subject = self._subject
        if not self._armed:
            return False
        if not await self._keyboard.deliberate():
            self.disarm()
        return self._armed and subject == self._subject
