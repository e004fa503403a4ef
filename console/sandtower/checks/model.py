"""The doctor's look at the model's settings, and its one real call."""

import asyncio
import contextlib
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from sandtower.checks.finding import Finding, failed, ok, warn
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Compacted, Noted, Replied, Retrying
from sandtower.core.spec import Credentials, TaskSpec
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration
from sandtower.models.address import address_of
from sandtower.models.api import ModelPrompt
from sandtower.models.calls import Caller
from sandtower.models.memory import Memory
from sandtower.models.messages import USER, Message
from sandtower.models.pace.pace import Pace
from sandtower.models.secrets import Secrets
from sandtower.settings.resolve import require_key

_QUESTION = Message(role="user", source=USER, text="Reply with the one word: ok")
_LONGEST_REPLY = 500  # the limit on code, of which a reply may be a few times as long


async def examine_model(spec: TaskSpec, credentials: Credentials, *, call: bool) -> Finding:
    try:
        require_key([spec], credentials)
    except SandtowerError as error:
        # Without --call it is no failure: the demo needs no key, nor does a run with --base-url.
        finding = failed("model", error)
        return finding if call else finding.model_copy(update={"status": "warn"})
    model = spec.model
    inherited = credentials.base_url.get_secret_value() if credentials.base_url else ""
    url = urlsplit("" if model.component else model.base_url or inherited)
    server = url.netloc.rpartition("@")[2] or "OpenAI"  # the rest may hold a password
    detail = one_line(f"{model.name} at {server}, with {'a' if credentials.api_key else 'no'} key.")
    if model.component is not None:
        detail = "An AutoGen client, from the settings."
    try:
        detail += " " + (await _call(spec, credentials) if call else "It was not called.")
    except SandtowerError as error:
        return failed("model", error)
    local = url.hostname in ("localhost", "127.0.0.1", "::1")
    if credentials.api_key and url.scheme == "http" and not local:
        fix = "Use an https address, or unset OPENAI_API_KEY."
        return warn("model", f"{detail} The key would travel unencrypted.", fix)
    return ok("model", detail)


async def _call(spec: TaskSpec, credentials: Credentials) -> str:
    """Call the model as a task would, but with no retry. Returns what that showed."""
    from sandtower.teams.autogen.connect import connect  # only --call pays for loading AutoGen

    model = spec.model.model_copy(update={"retries": 0})
    limits = spec.limits.model_copy(update={"code": _LONGEST_REPLY})
    spec = spec.model_copy(update={"model": model, "limits": limits})
    host, secrets = _LoneCall(spec, credentials), Secrets(model, credentials)
    endpoint = await connect(model, credentials, secrets)
    try:
        caller = await Caller.open(endpoint, host, secrets)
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
    """Implements `models.host.CallHost` for a call that belongs to no task."""

    id = "doctor"

    def __init__(self, spec: TaskSpec, credentials: Credentials) -> None:
        self.spec = spec
        self.pace = Pace(address_of(spec.model, credentials))
        self.memory = Memory()
        self.replies: list[Replied] = []

    async def interruption(self) -> None:
        await asyncio.Event().wait()

    async def news(self) -> None:
        await asyncio.Event().wait()

    def require_budget(self) -> None:
        """One call has none."""

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        """Nobody watches the reply arrive."""

    def record(self, event: Replied | Compacted | Retrying | Noted) -> None:
        if isinstance(event, Replied):
            self.replies.append(event)
