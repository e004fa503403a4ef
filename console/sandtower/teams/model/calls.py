"""One model call as the operator sees it: streamed, timed, retried, interruptible and priced."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, LLMMessage, RequestUsage

from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted, Replied, Retrying
from sandtower.core.racing import first_of
from sandtower.core.text import well_formed
from sandtower.core.units import format_duration, format_size
from sandtower.teams.conversation import describe_calls
from sandtower.teams.interface import Host
from sandtower.teams.model.connect import Endpoint
from sandtower.teams.model.faults import Fault, StreamCut, classify
from sandtower.teams.prices import cost_of
from sandtower.teams.secrets import Secrets

FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30.0
_LONGEST_RETRY_AFTER = 600.0
# An endpoint that has never answered is more likely mistyped than briefly away.
_NEVER_REACHED = 8.0
# A model can repeat itself without end, so a reply may only be as long as this many code blocks.
_BLOCKS_IN_A_REPLY = 4


class _Capped(CreateResult):
    """A reply that was stopped here, and not by the endpoint."""


@dataclass
class _Tries:
    failed: int = 0
    seconds: float = 0.0


class Caller:
    def __init__(self, endpoint: Endpoint, host: Host, secrets: Secrets) -> None:
        self._endpoint = endpoint
        self._host = host
        self._secrets = secrets
        self._reached = False

    async def call(
        self,
        agent: str,
        prepare: Callable[[], Awaitable[Sequence[LLMMessage]]],
        options: dict[str, Any],
    ) -> CreateResult:
        """`prepare` gives the messages anew for each attempt, since the operator may add some."""
        tries = _Tries()
        while True:
            # Outside the race: messages that the host has handed over must not be dropped.
            messages = await prepare()
            began = time.monotonic()
            attempt = self._attempt_or_wait(agent, messages, options, tries)
            outcome = await first_of(self._host.interruption(), attempt)
            if isinstance(outcome, CreateResult):
                break
            if outcome is None:
                tries = _Tries()
        await self._record(agent, outcome, time.monotonic() - began)
        if isinstance(outcome, _Capped):
            self._host.record(_cap_note(agent, self._host.spec.limits.code))
        if outcome.finish_reason == "content_filter":
            raise SandtowerError(
                "The provider's content filter stopped the reply. Reword the task.", "model_filter"
            )
        return outcome

    async def _attempt_or_wait(
        self, agent: str, messages: Sequence[LLMMessage], options: dict[str, Any], tries: _Tries
    ) -> CreateResult | Fault:
        """Returns a fault once it is time to try again, and raises if that would not help."""
        began = time.monotonic()
        outcome = await self._attempt(agent, messages, options)
        unreachable = isinstance(outcome, Fault) and outcome.code == "model_unreachable"
        self._reached = self._reached or not unreachable
        if not isinstance(outcome, Fault):
            return outcome
        tries.failed += 1
        wait = _backoff(tries.failed, outcome)
        tries.seconds += time.monotonic() - began + wait
        attempts = self._host.spec.model.retries + 1
        hopeless = not self._reached and tries.seconds > _NEVER_REACHED
        if not outcome.passing or tries.failed >= attempts or hopeless:
            raise outcome.error(tries.failed)
        self._host.record(
            Retrying(attempt=tries.failed, attempts=attempts, wait=wait, cause=outcome.cause)
        )
        await asyncio.sleep(wait)
        return outcome

    async def _attempt(
        self, agent: str, messages: Sequence[LLMMessage], options: dict[str, Any]
    ) -> CreateResult | Fault:
        silence = Stopwatch(self._host.spec.model.idle_timeout)
        try:
            result = await first_of(
                self._read(agent, messages, options, silence), silence.expired()
            )
        except SandtowerError:
            raise
        except Exception as error:
            return classify(error, self._endpoint.model, self._endpoint.label, self._secrets)
        return result or Fault(
            "model_timeout",
            f"The model sent nothing for {format_duration(silence.limit)}",
            "Raise model_idle_timeout if it is only slow, then resume.",
            passing=True,
        )

    async def _read(
        self,
        agent: str,
        messages: Sequence[LLMMessage],
        options: dict[str, Any],
        silence: Stopwatch,
    ) -> CreateResult:
        pieces: list[str] = []
        room = _BLOCKS_IN_A_REPLY * self._host.spec.limits.code
        stream = self._endpoint.client.create_stream(messages, **options)
        async with contextlib.aclosing(stream):
            async for piece in stream:
                if isinstance(piece, CreateResult):
                    return self._clean(piece)
                silence.restart()
                if piece:
                    pieces.append(piece)
                    self._host.stream(agent, well_formed(piece))
                    room -= len(piece)
                if room < 0:
                    return _Capped(
                        finish_reason="length",
                        content=self._secrets.hide("".join(pieces))[: self._host.spec.limits.code],
                        usage=RequestUsage(0, 0),
                        cached=False,
                    )
        raise StreamCut

    def _clean(self, result: CreateResult) -> CreateResult:
        hide = self._secrets.hide
        if isinstance(result.content, str):
            result.content = hide(result.content)
        else:
            result.content = [FunctionCall(c.id, hide(c.arguments), c.name) for c in result.content]
        result.thought = result.thought and hide(result.thought)
        return result

    async def _record(self, agent: str, result: CreateResult, seconds: float) -> None:
        text = result.content
        if not isinstance(text, str):
            text = f"{result.thought or ''}\n{describe_calls(text)}".strip()
        read, written = result.usage.prompt_tokens, result.usage.completion_tokens
        known = read > 0  # AutoGen's clients give zero for "not told"
        cached = getattr(result, "cached_tokens", 0)
        model = self._host.spec.model
        # The first look-up loads the price list, which takes a while.
        cost = await asyncio.to_thread(cost_of, model, read, written, cached) if known else None
        self._host.record(
            Replied(
                agent=agent,
                text=text,
                seconds=seconds,
                tokens_in=read if known else None,
                tokens_out=written if known else None,
                cost=cost,
            )
        )


def _cap_note(agent: str, code_limit: int) -> Noted:
    return Noted(
        text=f"The reply of {agent} was stopped at {format_size(_BLOCKS_IN_A_REPLY * code_limit)}, "
        f"{_BLOCKS_IN_A_REPLY} times the limit on code. To allow more, raise `code` (now "
        f"{format_size(code_limit)}) under [limits] in config.toml.",
        level="warning",
    )


def _backoff(attempt: int, fault: Fault) -> float:
    if fault.retry_after is not None:
        return min(fault.retry_after, _LONGEST_RETRY_AFTER)
    # The jitter keeps a batch that failed together from coming back together.
    wait = FIRST_WAIT * (1 << min(attempt - 1, 10)) * random.uniform(0.8, 1.0)
    return round(min(wait, _LONGEST_BACKOFF), 2)
