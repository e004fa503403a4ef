"""A check does not wait for a cluster as a task does. It says what the cluster waits for."""

import asyncio
import time
from collections.abc import Awaitable
from typing import NoReturn, TypeVar

from sandtower.core.errors import SandtowerError
from sandtower.core.racing import first_of
from sandtower.sandbox.api import Backend, Queueing

T = TypeVar("T")

_PATIENCE = 5.0
_PATIENCE_WITH_A_NODE = 120.0  # which may be pulling the image


async def unless_held_up(backend: Backend, work: Awaitable[T]) -> T:
    return await (first_of(work, _give_up(backend)) if isinstance(backend, Queueing) else work)


async def _give_up(backend: Queueing) -> NoReturn:
    while True:
        await asyncio.sleep(0.5)
        for holdup in backend.holdups().values():
            patience = _PATIENCE_WITH_A_NODE if holdup.kind == "other" else _PATIENCE
            if time.time() - holdup.since > patience:
                raise SandtowerError(
                    f"No sandbox can start now ({holdup.reason.rstrip('.')}). "
                    "A task would wait for that to change. Mend it, or try again later.",
                    "cluster",
                )
