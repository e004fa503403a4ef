"""A model's context window: how large it is, and how much of it a call takes."""

import math

from sandtower.core.pacing import WindowUse
from sandtower.models.api import CallingTask, ModelPrompt
from sandtower.models.compaction import digest_of, size_of_prompt
from sandtower.models.memory import Gauge
from sandtower.models.prices import ListedWindow

_TOKENS_IN_A_BYTE = 0.3  # until the endpoint has counted a call
_FEWEST_IN_A_BYTE, _MOST_IN_A_BYTE = 0.05, 2.0
_SMALLEST = 512  # a count that falls below this is a server's oddity, and no window
_SURE_GROWTH = 64  # bytes that cannot be added without adding a token


class Window:
    """Estimates a call's tokens, and learns the size from what the endpoint takes and refuses."""

    def __init__(self, task: CallingTask, listed: ListedWindow) -> None:
        self._task = task
        self._listed = listed
        self._met: int | None = None  # the limit that this run has met by itself
        self._floors: dict[str, float] = {}  # by agent, the tokens in a byte that a refusal proved
        endpoint = task.pace.address.digest
        if task.memory.endpoint not in ("", endpoint):
            self._remember(window=None, gauges={})

    @property
    def size(self) -> int | None:
        if given := self._task.spec.model.context_window:
            return min(given, self._met or given)
        return self._learnt or self._listed.size

    @property
    def _learnt(self) -> int | None:
        """The size as this run, another task of the endpoint, or an earlier run found it."""
        return self._met or self._task.pace.window or self._task.memory.window

    def density(self, agent: str) -> float:
        """How many tokens a byte of this agent's calls comes to."""
        gauge = self._task.memory.gauges.get(agent)
        counted = gauge.tokens / gauge.size if gauge else _TOKENS_IN_A_BYTE
        plausible = min(max(counted, _FEWEST_IN_A_BYTE), _MOST_IN_A_BYTE)
        return max(plausible, self._floors.get(agent, 0.0))

    def use(self, prompt: ModelPrompt) -> WindowUse:
        """An estimate, since an exact count needs a tokenizer that would have to be downloaded."""
        tokens = math.ceil(size_of_prompt(prompt) * self.density(prompt.agent))
        return WindowUse(used=tokens, size=self.size)

    def refused(self, prompt: ModelPrompt, stated: int | None) -> None:
        """The endpoint found the prompt too large, and may have `stated` what it takes."""
        size = stated or int(0.9 * min(self.use(prompt).used, self.size or math.inf))
        if stated or not self._task.pace.window:
            self._task.pace.window = size
        self._met = size
        self._remember(window=size)
        proven = 1.05 * size / size_of_prompt(prompt)
        # If a prompt that should have fitted is refused again, the estimate rises by a quarter.
        self._floors[prompt.agent] = max(proven, 1.25 * self._floors.get(prompt.agent, 0.0))

    def forget(self) -> None:
        """Drop the learnt size, since the server may get more room before the task resumes."""
        self._task.pace.window = self._met = None
        self._remember(window=None)

    def size_if_cut(self, prompt: ModelPrompt, tokens: int) -> int | None:
        """The window's size, if this count shows that the endpoint silently cut the prompt."""
        if self._listed.hosted:
            return None
        size, gauge = size_of_prompt(prompt), self._task.memory.gauges.get(prompt.agent)
        if tokens % 1024 == 0 and tokens < 0.6 * size * self.density(prompt.agent):
            return tokens
        if gauge is None or gauge.tokens < _SMALLEST or not _only_grew(prompt, gauge):
            return None
        fell = tokens < gauge.tokens or (tokens == gauge.tokens and gauge.rose)
        return gauge.tokens if fell and not _counts_only_what_is_new(size, tokens, gauge) else None

    def counted(self, prompt: ModelPrompt, tokens: int | None) -> None:
        """The endpoint has taken the prompt whole."""
        task = self._task
        self._floors.pop(prompt.agent, None)
        gauges = dict(task.memory.gauges)
        if tokens is not None:
            if tokens > (self._learnt or math.inf):
                self.forget()
            size, old = size_of_prompt(prompt), gauges.get(prompt.agent)
            if not (old and _only_grew(prompt, old) and tokens < old.tokens):
                rose = old is not None and (old.rose or tokens > old.tokens)
                gauges[prompt.agent] = Gauge(
                    tokens=tokens,
                    size=size,
                    messages=len(prompt.messages),
                    digest=_digest(prompt, len(prompt.messages)),
                    rose=rose,
                )
        self._remember(endpoint=task.pace.address.digest, gauges=gauges, window=self._learnt)

    def _remember(self, **changes: object) -> None:
        self._task.memory = self._task.memory.model_copy(update=changes)


def _digest(prompt: ModelPrompt, count: int) -> str:
    return f"{len(prompt.tools)}:{digest_of(prompt.messages[:count])}"


def _only_grew(prompt: ModelPrompt, gauge: Gauge) -> bool:
    """Whether the prompt is the gauged one with more added, so that its count must rise."""
    if size_of_prompt(prompt) < gauge.size + _SURE_GROWTH:
        return False
    old, new = prompt.messages[: gauge.messages], prompt.messages[gauge.messages :]
    # Servers discard the reasoning behind tool calls once a user speaks again.
    if old[-1].role == "tool" and any(message.role == "user" for message in new):
        return False
    return _digest(prompt, gauge.messages) == gauge.digest


def _counts_only_what_is_new(size: int, tokens: int, gauge: Gauge) -> bool:
    """Whether the count is that of a server which does not count what it has cached."""
    added = (size - gauge.size) * gauge.tokens / gauge.size
    return tokens < _SMALLEST // 2 or (not gauge.rose and tokens <= 1.2 * added)
