"""What is remembered of a running task for diagnosis and for its resource history."""

import operator
from collections import deque

from sandtower.core.blocks import Block, Code
from sandtower.core.events import Retrying
from sandtower.core.readings import STARVED, Peaks, Sample
from sandtower.core.spec import SandboxSpec

_HISTORY = 300
_FIGURES = [name for name, field in Sample.model_fields.items() if not field.exclude]
_figures_of = operator.attrgetter(*_FIGURES)


class RecentHistory:
    """The last few samples and blocks of a task, and what is under way."""

    def __init__(self, peaks: Peaks) -> None:
        self.peaks = peaks
        self.samples: deque[Sample] = deque(maxlen=8)
        self.blocks: deque[Block] = deque(maxlen=6)
        self.block_limits: SandboxSpec | None = None  # under which the last block finished
        self.running: Code | None = None
        self.block_started: float | None = None
        self.starved = False  # whether the running block mostly waits for a core
        self.tool: str | None = None  # the host tool that runs
        self.retry: Retrying | None = None
        self.not_public: set[str] = set()  # each HOST:PORT last refused for its address
        self.sandbox_fault: str | None = None
        self._history: list[tuple[object, ...]] = []  # as models, it would be five times as large
        self._seen = 0
        self._stride = 1

    @property
    def sample(self) -> Sample | None:
        return self.samples[-1] if self.samples else None

    @property
    def history(self) -> list[Sample]:
        """Of its whole life, thinned as it grows."""
        rows = (dict(zip(_FIGURES, figures, strict=True)) for figures in self._history)
        return [Sample.model_validate(row) for row in rows]

    @history.setter
    def history(self, samples: list[Sample]) -> None:
        self._history = [_figures_of(sample) for sample in samples]

    def add_sample(self, sample: Sample) -> None:
        self.samples.append(sample)
        # It takes less to stay starved than to become so, or the verdict would flicker.
        self.starved = sample.starved >= (STARVED / 2 if self.starved else STARVED)
        self.peaks = self.peaks.including(sample)
        if self._seen % self._stride == 0:
            self._history.append(_figures_of(sample))
        self._seen += 1
        if len(self._history) > _HISTORY:
            self._history = self._history[::2]
            self._stride *= 2
