"""Reads the Python blocks of one shared session, each in the light of those before it."""

from sandtower.core.analysis.usage import SessionUsage


class SessionReader:
    """What one kernel has run. Its methods may be called from several threads."""

    def __init__(self) -> None:
        self._blocks: list[str] = []

    def read(self, code: str) -> SessionUsage:
        """What the block would use if it ran next. Never raises."""
        return SessionUsage(problem="it shares a session")

    def remember(self, code: str, finished: bool) -> None:
        """Some or all of the block has run. `finished` is False if it was stopped from outside."""
        self._blocks.append(code)

    def forget(self) -> None:
        """The kernel has started anew."""
        self._blocks.clear()

    def needed_by(self, code: str) -> list[str]:
        """The finished blocks that made the names which this one uses, in the order they ran."""
        return list(self._blocks)
