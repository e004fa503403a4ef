"""A task's model calls as the operator sees them: made to fit, streamed, recorded and priced."""

import asyncio
import functools

from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted, Replied
from sandtower.core.pacing import WindowUse
from sandtower.core.racing import first_of
from sandtower.core.spec import Limits
from sandtower.core.units import format_count, format_size
from sandtower.models.api import CallingTask, Endpoint, ModelPrompt, Reply
from sandtower.models.compaction import size_of_prompt
from sandtower.models.compactor import Compactor
from sandtower.models.faults import Fault, refusal
from sandtower.models.messages import Message
from sandtower.models.prices import bill, listed_window
from sandtower.models.secrets import Secrets
from sandtower.models.tries import BLOCKS_IN_A_REPLY, Answer, Overtaken, Sender, Tries
from sandtower.models.window import Window


class ModelCaller:
    """Makes all of one task's model calls. A team needs only `complete`."""

    def __init__(
        self, endpoint: Endpoint, task: CallingTask, secrets: Secrets, window: Window
    ) -> None:
        self._task = task
        self._secrets = secrets
        self._window = window
        self._sender = Sender(endpoint, task)
        self._compactor = Compactor(self._sender, task, secrets, window)

    @classmethod
    async def open(cls, endpoint: Endpoint, task: CallingTask, secrets: Secrets) -> "ModelCaller":
        # The first look-up loads the price list, which takes a while.
        listed = await asyncio.to_thread(listed_window, endpoint.address)
        return cls(endpoint, task, secrets, Window(task, listed))

    async def complete(self, prompt: ModelPrompt) -> Reply | None:
        """`prompt` holds the agent's whole context. None asks for it to be prepared again."""
        try:
            return await first_of(self._complete(prompt), self._task.interruption())
        except Overtaken:
            return None

    async def _complete(self, whole: ModelPrompt) -> Reply:
        tries = Tries(asyncio.get_running_loop().time())
        show = functools.partial(self._task.stream, whole.agent)
        prompt = await self._compactor.fit(whole)
        while True:
            outcome = await self._sender.send(prompt, self._window.use(prompt).used, tries, show)
            if isinstance(outcome, Answer):
                reply = self._cleaned(outcome)
                read = reply.usage.read if reply.usage else None
                size = self._window.size_if_cut(prompt, read) if read else None
                if size is None:
                    self._window.counted(prompt, read)
                    self._record(prompt, reply, outcome)
                    return _accepted(reply, self._secrets)
                fault = _loss(size)
                self._window.refused(prompt, size)
                self._record(prompt, reply, outcome)
                self._task.record(Noted(text=f"{fault.cause}. Its reply is not used."))
            else:
                fault = outcome
                self._window.refused(prompt, fault.window)
            prompt = await self._after_overflow(whole, prompt, fault, tries)

    async def _after_overflow(
        self, whole: ModelPrompt, refused: ModelPrompt, fault: Fault, tries: Tries
    ) -> ModelPrompt:
        if fault.code == "model_rate_limit":
            self._sender.plan_retry(fault, tries)
            return await self._compactor.fit(whole)
        smaller = await self._compactor.fit(whole)
        if size_of_prompt(smaller) >= size_of_prompt(refused):
            self._window.forget()
            raise fault.error("compaction cannot make room")
        return smaller

    def _cleaned(self, answer: Answer) -> Reply:
        """Without secrets, and within the limits on a reply."""
        reply, limits = answer.reply, self._task.spec.limits
        message = reply.message
        if answer.capped:
            text = self._secrets.hide(message.text)[: limits.code]
        elif len(message.calls) > limits.blocks:
            text = f"({len(message.calls):,} tool calls, of the {limits.blocks:,} that are allowed)"
        else:
            return Reply.model_validate(self._secrets.hide_within(reply.model_dump()))
        return Reply(
            message=Message(role="agent", source=message.source, text=text),
            reasoning=self._secrets.hide(reply.reasoning)[: limits.code],
            finish="cut",
            usage=reply.usage,
        )

    def _record(self, prompt: ModelPrompt, reply: Reply, answer: Answer) -> None:
        task, usage = self._task, reply.usage
        use = self._window.use(prompt)
        task.record(
            Replied(
                agent=prompt.agent,
                text=reply.message.readable,
                reasoning=reply.reasoning,
                seconds=answer.seconds,
                window=WindowUse(used=usage.read + usage.written, size=use.size) if usage else use,
                endpoint=task.pace.address.digest,
                **bill(task.spec.model, task.pace.address, usage),
            )
        )
        if warning := _limit_met(prompt.agent, answer, task.spec.limits):
            task.record(Noted(text=warning, level="warning"))


def _accepted(reply: Reply, secrets: Secrets) -> Reply:
    if reply.finish == "filtered":
        raise SandtowerError(
            "The provider's content filter stopped the reply. Reword the task.", "model_filter"
        )
    if reply.finish == "refused":
        raise refusal(secrets.line(reply.message.text))
    return reply


def _loss(size: int) -> Fault:
    cause = "The endpoint silently dropped a part of the conversation"
    fix = "Give the server a larger context window, or split the task."
    return Fault("full", "model_context", f"{cause}, at about {format_count(size)} tokens", fix)


def _limit_met(agent: str, answer: Answer, limits: Limits) -> str | None:
    if answer.capped:
        return (
            f"The reply of {agent} was stopped at {format_size(BLOCKS_IN_A_REPLY * limits.code)}, "
            f"{BLOCKS_IN_A_REPLY} times the limit on code. To allow more, raise `code` (now "
            f"{format_size(limits.code)}) under [limits] in config.toml."
        )
    if (count := len(answer.reply.message.calls)) > limits.blocks:
        return (
            f"The reply of {agent} has {count:,} tool calls, and none was made. To allow more, "
            f"raise `blocks` (now {limits.blocks:,}) under [limits] in config.toml."
        )
    return None
