"""Pushing to attached clients, without ever waiting for one."""

import asyncio
import time
from dataclasses import dataclass, field

from sandtower.core.units import KIB, MIB
from sandtower.protocol import wire
from sandtower.protocol.pushes import LiveText, Pruned, Pulse, Status

LIVE_TEXT_KEPT = 32 * KIB
_BATCH_SECONDS = 0.05
_BEHIND = 256 * KIB  # unsent bytes past which a client misses what is not journalled
# A client that stays this far behind with pushes, for this long, is dropped and must attach again.
_HOPELESS = 64 * MIB
_HOPELESS_SECONDS = 10.0  # since one batch can put it that far behind at a stroke


@dataclass(eq=False)
class Listener:
    """One client's socket, and the tasks that it has asked to hear of."""

    writer: asyncio.StreamWriter
    tasks: frozenset[str] | None = frozenset()  # None for all
    watched: frozenset[str] = field(default_factory=frozenset)
    _replies: int = 0  # at most this many of the unsent bytes are what it has asked for
    _hopeless_since: float | None = None

    def follows(self, task: str) -> bool:
        """Whether it shows the task's transcript, and so gets its events whole."""
        return task in (self.watched if self.tasks is None else self.tasks)

    def reply(self, frames: bytes) -> None:
        """Send what the client has asked for, which never counts against it."""
        if not self.writer.is_closing():
            self._replies = min(self._replies, self._unsent) + len(frames)
            self.writer.write(frames)

    def push(self, frames: bytes, droppable: bool = False) -> None:
        unsent = self._unsent
        self._replies = min(self._replies, unsent)
        if unsent - self._replies <= _HOPELESS:
            self._hopeless_since = None
        elif self._hopeless_since is None:
            self._hopeless_since = time.monotonic()
        elif time.monotonic() - self._hopeless_since >= _HOPELESS_SECONDS:
            self.writer.transport.abort()
        if not self.writer.is_closing() and not (droppable and unsent > _BEHIND):
            self.writer.write(frames)

    @property
    def _unsent(self) -> int:
        return self.writer.transport.get_write_buffer_size()


class Broadcaster:
    """Sends each push to the clients that want it. Live text is gathered for a moment first."""

    def __init__(self) -> None:
        self.listeners: set[Listener] = set()
        self._texts: dict[str, LiveText] = {}

    @property
    def has_console(self) -> bool:
        return any(listener.tasks is None for listener in self.listeners)

    def is_watched(self, task: str) -> bool:
        return any(task in listener.watched for listener in self.listeners)

    def publish(self, task: str, whole: str, summary: str) -> None:
        """Push an event, after any live text that came before it."""
        self.flush(task)
        for listener in self.listeners:
            if listener.follows(task):
                listener.push(_frame(whole))
            elif listener.tasks is None:
                listener.push(_frame(summary))

    def announce(self, push: Status | Pulse | Pruned) -> None:
        frame = _frame(push.model_dump_json())
        pulse = isinstance(push, Pulse)
        for listener in self.listeners:
            if listener.tasks is None or (listener.tasks and not pulse):
                listener.push(frame, droppable=pulse)

    def stream(self, task: str, agent: str | None, text: str, reasoning: bool, fresh: bool) -> None:
        if not self.is_watched(task):
            return
        if (unsent := self._texts.get(task)) is None:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush, task)
        elif not fresh:
            text, fresh = unsent.text + text, unsent.fresh
        if len(text) > LIVE_TEXT_KEPT:
            text, fresh = text[-LIVE_TEXT_KEPT:], True
        self._texts[task] = LiveText(
            task=task, agent=agent, text=text, reasoning=reasoning, fresh=fresh
        )

    def flush(self, task: str) -> None:
        if text := self._texts.pop(task, None):
            frame = _frame(text.model_dump_json())
            for listener in self.listeners:
                if task in listener.watched:
                    listener.push(frame, droppable=True)


def _frame(body: str) -> bytes:
    return wire.in_parts(wire.Kind.PUSH, body.encode())
