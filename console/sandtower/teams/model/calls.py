"""One model call as the operator sees it: streamed, timed, retried, interruptible and priced."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, LLMMessage, RequestUsage

from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Replied, Retrying
from sandtower.core.text import well_formed
from sandtower.core.units import format_duration
from sandtower.teams.conversation import describe_calls
from sandtower.teams.interface import Host
from sandtower.teams.model.connect import Endpoint
from sandtower.teams.model.faults import Fault, StreamCut, classify
from sandtower.teams.prices import cost_of
from sandtower.teams.secrets import Secrets

T = TypeVar("T")

FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30.0
_LONGEST_RETRY_AFTER = 600.0
# An endpoint that has never answered is more likely mistyped than briefly away.
_NEVER_REACHED = 8.0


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
        while True:
            messages = await prepare()
            attempts = self._attempts(agent, messages, prepare, options)
            if (outcome := await _unless(self._host.interruption(), attempts)) is not None:
                break
        result, seconds = outcome
        await self._record(agent, result, seconds)
        if result.finish_reason == "content_filter":
            raise SandtowerError(
                "The provider's content filter stopped the reply. Reword the task.", "model_filter"
            )
        return result

    async def _attempts(
        self,
        agent: str,
        messages: Sequence[LLMMessage],
        prepare: Callable[[], Awaitable[Sequence[LLMMessage]]],
        options: dict[str, Any],
    ) -> tuple[CreateResult, float]:
        attempt, spent = 0, 0.0
        while True:
            attempt += 1
            began = time.monotonic()
            outcome = await self._attempt(agent, messages, options)
            seconds = time.monotonic() - began
            unreachable = isinstance(outcome, Fault) and outcome.code == "model_unreachable"
            self._reached = self._reached or not unreachable
            if not isinstance(outcome, Fault):
                return outcome, seconds
            wait = _backoff(attempt, outcome)
            spent += seconds + wait
            attempts = self._host.spec.model.retries + 1
            hopeless = not self._reached and spent > _NEVER_REACHED
            if not outcome.passing or attempt >= attempts or hopeless:
                raise outcome.error(attempt)
            self._host.record(
                Retrying(attempt=attempt, attempts=attempts, wait=wait, cause=outcome.cause)
            )
            await asyncio.sleep(wait)
            messages = await prepare()

    async def _attempt(
        self, agent: str, messages: Sequence[LLMMessage], options: dict[str, Any]
    ) -> CreateResult | Fault:
        silence = Stopwatch(self._host.spec.model.idle_timeout)
        try:
            result = await _unless(silence.expired(), self._read(agent, messages, options, silence))
        except SandtowerError:
            raise
        except Exception as error:
            return classify(error, self._endpoint.model, self._endpoint.label, self._secrets)
        return result or Fault(
            "model_timeout",
            f"The model sent nothing for {format_duration(silence.limit)}",
            "Raise its idle timeout if it is only slow, then resume.",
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
        room = 4 * self._host.spec.limits.code  # a model can repeat itself without end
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
                    return CreateResult(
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


def _backoff(attempt: int, fault: Fault) -> float:
    if fault.retry_after is not None:
        return min(fault.retry_after, _LONGEST_RETRY_AFTER)
    # The jitter keeps a batch that failed together from coming back together.
    wait = FIRST_WAIT * (1 << min(attempt - 1, 10)) * random.uniform(0.8, 1.0)
    return round(min(wait, _LONGEST_BACKOFF), 2)


async def _unless(event: Coroutine[Any, Any, None], work: Coroutine[Any, Any, T]) -> T | None:
    """The result of `work`, or None if `event` comes first. Neither is left running."""
    waiting, working = asyncio.create_task(event), asyncio.create_task(work)
    try:
        await asyncio.wait((waiting, working), return_when=asyncio.FIRST_COMPLETED)
        if waiting.done():
            waiting.result()
            return None
        return working.result()
    finally:
        waiting.cancel()
        working.cancel()
        await asyncio.gather(waiting, working, return_exceptions=True)
