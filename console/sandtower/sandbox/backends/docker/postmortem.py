"""Asking the engine what became of a container."""

import math
from datetime import datetime

from sandtower.sandbox.backends.docker.engine import Engine


async def was_killed(engine: Engine, container: str) -> bool:
    """Whether someone stopped or removed it, as opposed to its lifeline breaking."""

    def ask() -> bool:
        # The engine's own clock: it waits for an `until` that lies in its future.
        now = engine.api.info()["SystemTime"]
        filters = {"container": container, "event": "kill"}
        return bool(list(engine.api.events(since=1, until=_seconds(now), filters=filters)))

    return await engine.call(ask)


def _seconds(timestamp: str) -> int:
    return math.ceil(datetime.fromisoformat(timestamp).timestamp())
