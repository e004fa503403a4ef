"""Creating pods in a namespace whose quota may be full."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field

from sandtower.sandbox.backends.kubernetes.access.refusals import will_pass
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal
from sandtower.sandbox.backends.kubernetes.watch import PodWatch

# The quota's count follows a deletion by a moment. Other people's pods are not in the watch.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0


@dataclass
class _Queue:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0
    reason: str = ""


class QuotaQueues:
    """Only the first in a queue asks again. Each size has one, so a big pod holds up no other."""

    def __init__(self, watch: PodWatch) -> None:
        self._watch = watch
        self._queues: dict[Hashable, _Queue] = {}

    async def create(
        self, size: Hashable, attempt: Callable[[], Awaitable[None]], tell: Callable[[str], None]
    ) -> None:
        """Returns when `attempt` has worked. `tell` gets the server's words while it waits."""
        reason = self._queues[size].reason if size in self._queues else await _refused(attempt)
        if reason is None:
            return
        queue = self._queues.setdefault(size, _Queue(reason=reason))
        queue.length += 1
        tell(reason)
        try:
            async with queue.turn:
                await self._insist(queue, attempt, tell)
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[size]

    async def _insist(
        self, queue: _Queue, attempt: Callable[[], Awaitable[None]], tell: Callable[[str], None]
    ) -> None:
        pause = _FIRST_PAUSE
        while True:
            deletion = self._watch.deletion
            if (reason := await _refused(attempt)) is None:
                return
            queue.reason = reason
            tell(reason)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(deletion.wait(), pause)
            pause = _FIRST_PAUSE if deletion.is_set() else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(_FIRST_PAUSE)


async def _refused(attempt: Callable[[], Awaitable[None]]) -> str | None:
    try:
        await attempt()
    except ApiRefusal as refusal:
        if not will_pass(refusal):
            raise
        return refusal.message.partition("is forbidden: ")[2] or refusal.message
    return None
