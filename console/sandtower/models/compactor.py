"""Keeping an agent's calls within the context window.

Each compaction spoils the provider's cache, so it comes late and then frees half the room.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from sandtower.core.errors import SandtowerError
from sandtower.core.events import Compacted, Noted
from sandtower.core.fences import without_thoughts
from sandtower.core.text import clip
from sandtower.core.units import KIB, format_count
from sandtower.models.api import CallingTask, ModelPrompt, TokenUsage
from sandtower.models.compaction import AgentContext, size_of_prompt, summary_prompt
from sandtower.models.faults import Fault
from sandtower.models.memory import Compaction
from sandtower.models.prices import bill
from sandtower.models.secrets import Secrets
from sandtower.models.tries import Sender, Tries
from sandtower.models.watch import Show
from sandtower.models.window import Window

_FULL = 0.85  # the share of the window that a prompt may fill. The rest is for the reply
# These are shares of `_Room.free`.
_AFTERWARDS = 0.5  # what the work may take after a compaction
_RECENT = 0.2  # the latest turns, which stay whole
_SUMMARY = 0.2
_CLIPPED = 0.8  # what the work may take if even the latest turns must be shortened
_LONGEST_SUMMARY, _SHORTEST_SUMMARY = 12 * KIB, 200
_SUMMARY_CALL = 0.6  # the share of the window that a call for a summary may fill
_SMALLEST_SUMMARY_CALL = 600
_NO_SUMMARY = "(The model wrote no summary.)"
_NOTHING_SPENT = {"tokens_in": 0, "tokens_out": 0, "cost": 0.0}


@dataclass(frozen=True)
class _Room:
    """The window, and the part of it that no compaction can free, both in bytes."""

    window: int
    fixed: int

    @property
    def free(self) -> int:
        # A long prompt leaves less for the reply, rather than nothing for the work.
        return max(int(_FULL * self.window) - self.fixed, (self.window - self.fixed) // 2)

    def share(self, share: float) -> int:
        return int(share * self.free)


class Compactor:
    """Decides when and how far to compact, has summaries written, and records what it did."""

    def __init__(self, sender: Sender, task: CallingTask, secrets: Secrets, window: Window) -> None:
        self._sender = sender
        self._task = task
        self._secrets = secrets
        self._window = window

    async def fit(self, whole: ModelPrompt) -> ModelPrompt:
        """The prompt as it is to be sent. Where nothing can make room, the endpoint may judge."""
        agent, memory = whole.agent, self._task.memory
        context = AgentContext(whole, memory.denials)
        compaction = context.applicable(memory.compactions.get(agent))
        prompt = context.under(compaction)
        use = self._window.use(prompt)
        if use.size is None or use.used <= _FULL * use.size:
            return prompt
        room = _Room(int(use.size / self._window.density(agent)), context.least_size())
        if room.free <= 0:
            self._refuse_if_given(room, agent)
        elif size_of_prompt(prompt) > room.fixed + room.free:
            return context.under(await self._compact(context, agent, compaction, room))
        return prompt

    async def _compact(
        self, context: AgentContext, agent: str, old: Compaction, room: _Room
    ) -> Compaction:
        task = self._task
        recent = max(context.recent(room.share(_RECENT)), old.summarised)
        new = context.dropping(old, recent)
        # Older turns are summarised only if they, and not the recent ones, are what takes the room.
        saving = context.size(new) - context.size(new.model_copy(update={"summarised": recent}))
        if saving > room.share(_SUMMARY) / 2:
            aim = room.fixed + room.share(_AFTERWARDS)
            while new.summarised < recent and context.size(new) > aim:
                new, usage = await self._summarise(context, agent, new, recent, room)
                spent = bill(task.spec.model, task.pace.address, usage)
                self._commit(context, agent, old, new, spent)
                task.require_budget()
                old = new
        if context.size(new) > room.fixed + room.free:
            new = context.clipping(new, room.fixed + room.share(_CLIPPED))
        if context.size(new) >= context.size(old):
            return old
        self._commit(context, agent, old, new, _NOTHING_SPENT)
        return new

    async def _summarise(
        self, context: AgentContext, agent: str, old: Compaction, end: int, room: _Room
    ) -> tuple[Compaction, TokenUsage | None]:
        """One call, for as much of the work up to `end` as it holds."""
        length = min(max(room.share(_SUMMARY), _SHORTEST_SUMMARY), _LONGEST_SUMMARY)
        size, work = int(_SUMMARY_CALL * room.window), context.work[old.summarised : end]
        task_text = self._task.spec.prompt
        tries = Tries(asyncio.get_running_loop().time())
        while True:
            prompt, count = summary_prompt(agent, task_text, old.summary, work, size, length)
            try:
                outcome = await self._sender.send(
                    prompt, self._window.use(prompt).used, tries, self._show_progress(agent)
                )
            except SandtowerError as error:
                if error.code not in ("model_request", "model_filter"):
                    raise
                text = f"A summary was refused, so older turns are left out without one. {error}"
                self._task.record(Noted(text=text, level="warning"))
                return _with_summary(old, count, ""), TokenUsage(read=0, written=0)
            if not isinstance(outcome, Fault):
                break
            size //= 2
            if size < _SMALLEST_SUMMARY_CALL:
                self._window.forget()
                raise outcome.error("even for a summary of it")
        reply = outcome.reply
        written = without_thoughts(reply.message.text) if reply.finish in ("whole", "cut") else ""
        summary = clip(self._secrets.hide(written).strip(), length)
        return _with_summary(old, count, summary), reply.usage

    def _show_progress(self, agent: str) -> Show:
        """A summary is no reply of the agent's, so its text is not shown as one."""
        return lambda _text, _reasoning: self._task.stream(agent, "", False)

    def _commit(
        self,
        context: AgentContext,
        agent: str,
        old: Compaction,
        new: Compaction,
        spent: dict[str, Any],
    ) -> None:
        task = self._task
        compactions = {**task.memory.compactions, agent: new}
        task.memory = task.memory.model_copy(update={"compactions": compactions})
        dropped, clipped = context.count_changes(old, new)
        summarised = new.summarised - old.summarised
        task.record(
            Compacted(
                agent=agent,
                dropped=dropped,
                summarised=summarised,
                clipped=clipped,
                summary=new.summary if summarised else "",
                before=self._window.use(context.under(old)).used,
                window=self._window.use(context.under(new)),
                **spent,
            )
        )

    def _refuse_if_given(self, room: _Room, agent: str) -> None:
        """A window that was only learnt may have grown since, so the endpoint is asked anyway."""
        given = self._task.spec.model.context_window
        needed = int(room.fixed * self._window.density(agent))
        if given and needed >= given:
            raise SandtowerError(
                "The instructions, the prompt, the operator's messages and the denials take about "
                f"{format_count(needed)} tokens, so compaction cannot make room in a context "
                f"window of {format_count(given)}. Resume with a larger --context-window or "
                "model, or split the task.",
                "model_context",
            )


def _with_summary(old: Compaction, count: int, summary: str) -> Compaction:
    """The compaction in which this summary replaces `count` more messages."""
    summary = summary or old.summary or _NO_SUMMARY
    return old.model_copy(update={"summarised": old.summarised + count, "summary": summary})
