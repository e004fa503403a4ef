"""One try of a call, from when it is sent: its timeouts, and the cap on the size of its reply."""

import asyncio
import time
from collections.abc import Callable, Mapping

from sandtower.core.clock import Stopwatch
from sandtower.core.racing import first_of
from sandtower.core.text import well_formed
from sandtower.core.units import format_duration
from sandtower.models.api import CallingTask, Endpoint, ModelPrompt, Reply, ReplyPiece
from sandtower.models.faults import Fault, Lesson
from sandtower.models.messages import Message
from sandtower.models.pace.pace import Ticket

# A reply may send nothing but keep-alives for this many times as long as it may be silent.
SIGNS_OF_LIFE = 15
# Waking for a piece costs several times as much as reading it. So when many replies arrive at once,
# each rests between its reads, for longer the more they are, and then reads all that has gathered.
MANY_REPLIES = 50
_REST_FOR_EACH, _LONGEST_REST = 0.001, 0.5
_AWAKE = 0.01  # seconds for reading what has gathered

Show = Callable[[str, bool], None]  # takes a text, and whether it is reasoning


class ReplyWatch:
    """Shows a reply as it arrives, and ends it if it is too slow or too long. An `api.Watcher`."""

    def __init__(
        self, task: CallingTask, ticket: Ticket, show: Show, silence: float, cap: int
    ) -> None:
        """`cap` is how many characters the reply may have, with its reasoning and its calls."""
        self.capped = False
        self._task, self._pace, self._ticket, self._show = task, task.pace, ticket, show
        self._awake_until: float | None = None
        self._silence = Stopwatch(silence)
        self._stall = Stopwatch(SIGNS_OF_LIFE * silence)
        self._room = self._cap = cap
        self._overflow = asyncio.Event()
        self._text: list[str] = []
        self._reasoning: list[str] = []

    async def run(
        self, endpoint: Endpoint, prompt: ModelPrompt, lessons: frozenset[Lesson]
    ) -> Reply | Fault:
        if Lesson.UNSTREAMED in lessons:  # nothing can arrive before the end
            self._silence.limit = self._stall.limit
        outcome = await first_of(
            self._too_long(prompt.agent), endpoint.send(prompt, lessons, self), self._too_quiet()
        )
        if isinstance(outcome, Reply):
            self._pace.progressed(self._ticket)
            message = outcome.message
            parts = (message.text, outcome.reasoning, *(call.arguments for call in message.calls))
            self.capped = self.capped or sum(map(len, parts)) > self._cap
        return outcome

    def on_headers(self, headers: Mapping[str, str]) -> None:
        self._pace.read_headers(self._ticket, headers)

    def on_piece(self, piece: ReplyPiece) -> None:
        self._silence.restart()
        size = piece.size
        if not size or self._room < 0:
            return
        self._stall.restart()
        self._pace.progressed(self._ticket)
        if piece.reasoning:
            self._reasoning.append(piece.reasoning)
            self._show(well_formed(piece.reasoning), True)
        if piece.text:
            self._text.append(piece.text)
        if piece.text or piece.hidden:
            self._show(well_formed(piece.text), False)
        self._room -= size
        if self._room < 0:
            self._overflow.set()

    async def rest(self) -> None:
        if self._awake_until is None:
            self._awake_until = time.monotonic() + _AWAKE
        elif time.monotonic() >= self._awake_until:
            self._awake_until, replies = None, self._pace.in_flight
            if replies >= MANY_REPLIES and not self._task.is_watched:
                # A rest must never be taken for the model's silence.
                longest = min(_LONGEST_REST, self._silence.limit / 10)
                await asyncio.sleep(min(replies * _REST_FOR_EACH, longest))

    async def _too_long(self, agent: str) -> Reply | Fault:
        await self._overflow.wait()
        self.capped = True
        message = Message(role="agent", source=agent, text=well_formed("".join(self._text)))
        return Reply(message=message, reasoning=well_formed("".join(self._reasoning)), finish="cut")

    async def _too_quiet(self) -> Reply | Fault:
        while True:
            await first_of(self._silence.expired(), self._stall.expired())
            # Time in the server's own queue is not silence.
            if not self._pace.stands_in_line(self._ticket, within=self._silence.limit):
                break
            self._silence.restart()
            self._stall.restart()
        stalled = self._silence.elapsed < self._silence.limit
        what = "nothing but signs of life" if stalled else "nothing"
        limit = self._stall.limit if stalled else self._silence.limit
        cause = f"The model sent {what} for {format_duration(limit)}"
        fix = "Raise model_idle_timeout if it is only slow, then try again."
        return Fault("down", "model_timeout", cause, fix)
