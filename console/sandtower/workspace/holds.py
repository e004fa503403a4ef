"""Lets a prune delete blobs while others are written and read, with neither side waiting."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Hold:
    """What one piece of work relies on, though the journal may not name it."""

    names: set[str] = field(default_factory=set)  # of blobs, and of files in `staging/`
    snapshots: set[str] = field(default_factory=set)  # each with all the blobs that it needs


class Holds:
    """The holds on one store."""

    def __init__(self) -> None:
        # Makes "it is not held, so delete it" one step, against "hold it, then see if it is there".
        self.lock = threading.Lock()
        self._open: set[Hold] = set()
        self._watchers: list[list[Hold]] = []

    @contextlib.contextmanager
    def hold(self) -> Iterator[Hold]:
        hold = Hold()
        with self.lock:
            self._open.add(hold)
            for seen in self._watchers:
                seen.append(hold)
        try:
            yield hold
        finally:
            with self.lock:
                self._open.remove(hold)

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Hold]]:
        """Every hold that is open at any time from now on.

        One that closes stays in the list, as the journal may have come to name its blobs only after
        the watcher read it.
        """
        with self.lock:
            seen = list(self._open)
            self._watchers.append(seen)
        try:
            yield seen
        finally:
            with self.lock:
                self._watchers = [other for other in self._watchers if other is not seen]
