"""The one real call of `doctor --call`."""

import asyncio
import contextlib
from contextlib import AbstractContextManager

from sandtower.core.events import Compacted, Noted, Replied, Retrying
from sandtower.core.spec import Credentials, TaskSpec
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration
from sandtower.models.address import address_of
from sandtower.models.api import ModelPrompt
from sandtower.models.calls import ModelCaller
from sandtower.models.memory import Memory
from sandtower.models.messages import USER, Message
from sandtower.models.pace.pace import Pace
from sandtower.models.secrets import Secrets
from sandtower.teams.autogen.connect import connect

_QUESTION = Message(role="user", source=USER, text="Reply with the one word: ok")
_LONGEST_REPLY = 500  # the limit on code, of which a reply may be a few times as long


async def call_once(spec: TaskSpec, credentials: Credentials) -> str:
    """Call the model as a task would, but with no retry. Returns what that showed."""
    model = spec.model.model_copy(update={"retries": 0})
    limits = spec.limits.model_copy(update={"code": _LONGEST_REPLY})
    spec = spec.model_copy(update={"model": model, "limits": limits})
    host, secrets = _LoneCall(spec, credentials), Secrets(model, credentials)
    endpoint = await connect(model, credentials, secrets)
    try:
        caller = await ModelCaller.open(endpoint, host, secrets)
        await caller.complete(ModelPrompt(agent="doctor", messages=(_QUESTION,)))
    finally:
        await endpoint.close()
    lessons = [f"It was learnt that {lesson}." for lesson in sorted(host.pace.lessons)]
    return " ".join([*map(_describe, host.replies[-1:]), *lessons])


def _describe(reply: Replied) -> str:
    tokens = "no token counts" if reply.tokens is None else f"{format_count(reply.tokens)} tokens"
    cost = "an unknown price" if reply.cost is None else format_cost(reply.cost)
    size = reply.window.size if reply.window else None
    window = f"holds {format_count(size)} tokens" if size else "will be learnt when it fills"
    return (
        f'It replied "{one_line(reply.text, 40)}" in {format_duration(reply.seconds)}, with '
        f"{tokens}, at {cost}. Its context window {window}."
    )


class _LoneCall:
    """Implements `models.api.CallingTask` for a call that belongs to no task."""

    id = "doctor"

    def __init__(self, spec: TaskSpec, credentials: Credentials) -> None:
        self.spec = spec
        self.pace = Pace(address_of(spec.model, credentials))
        self.memory = Memory()
        self.replies: list[Replied] = []

    async def interruption(self) -> None:
        await asyncio.Event().wait()

    async def call_outdated(self) -> None:
        await asyncio.Event().wait()

    def require_budget(self) -> None:
        """One call has none."""

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    @property
    def is_watched(self) -> bool:
        return False

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        """Nobody watches the reply arrive."""

    def record(self, event: Replied | Compacted | Retrying | Noted) -> None:
        if isinstance(event, Replied):
            self.replies.append(event)
