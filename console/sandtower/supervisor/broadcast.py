"""Pushing to attached clients, without ever waiting for one."""

import asyncio
from dataclasses import dataclass, field

from sandtower.core.units import KIB, MIB
from sandtower.protocol import wire
from sandtower.protocol.pushes import LiveText, Pruned, Pulse, Status

LIVE_TEXT_KEPT = 32 * KIB
_BATCH_SECONDS = 0.05
_BEHIND = 256 * KIB  # unsent bytes past which a client misses what is not journalled
_HOPELESS = 64 * MIB  # past which it is dropped, and must attach again


@dataclass(eq=False)
class Listener:
    """One client's socket, and the tasks that it has asked to hear of."""

    writer: asyncio.StreamWriter
    tasks: frozenset[str] | None = frozenset()  # None for all
    watched: frozenset[str] = field(default_factory=frozenset)

    def send(self, frame: bytes, droppable: bool = False) -> None:
        unsent = self.writer.transport.get_write_buffer_size()
        if unsent > _HOPELESS:
            self.writer.transport.abort()
        elif not self.writer.is_closing() and not (droppable and unsent > _BEHIND):
            self.writer.write(frame)


class Broadcaster:
    """Sends each push to the clients that want it. Live text is gathered for a moment first."""

    def __init__(self) -> None:
        self.listeners: set[Listener] = set()
        self._texts: dict[str, LiveText] = {}

    @property
    def has_console(self) -> bool:
        return any(listener.tasks is None for listener in self.listeners)

    def publish(self, task: str, body: str) -> None:
        """Push an event, after any live text that came before it."""
        self.flush(task)
        frame = _frame(body)
        for listener in self.listeners:
            if listener.tasks is None or task in listener.tasks:
                listener.send(frame)

    def announce(self, push: Status | Pulse | Pruned) -> None:
        frame = _frame(push.model_dump_json())
        pulse = isinstance(push, Pulse)
        for listener in self.listeners:
            if listener.tasks is None or (listener.tasks and not pulse):
                listener.send(frame, droppable=pulse)

    def stream(self, task: str, agent: str | None, text: str, reasoning: bool, fresh: bool) -> None:
        if not any(task in listener.watched for listener in self.listeners):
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
                    listener.send(frame, droppable=True)


def _frame(body: str) -> bytes:
    return wire.frame(wire.Kind.PUSH, body.encode())
