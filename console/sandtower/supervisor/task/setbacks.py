"""Recording what goes wrong in a task while it works, and warning a team that repeats itself."""

from sandtower.core import events as ev
from sandtower.core.causes import lasting
from sandtower.core.causes.loop import REPEATS, looping, unchanged_runs
from sandtower.core.setbacks import Setback
from sandtower.core.verdicts import Observation
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.observe import glance


class SetbackRecorder:
    """Journals the setbacks of one attempt, each once."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._warning: str | None = None  # that the team has yet to be given
        self._since_warning: int | None = None  # in blocks

    def after_block(self) -> None:
        seen = glance(self._context)
        self._record(lasting.of_last_block(seen))
        if not seen.task.blocked:
            self._record(lasting.of_missing_network(seen))
        self._notice_repetition(seen)

    def after_refusal(self, refusal: ev.HostBlocked) -> None:
        self._record(lasting.of_refusal(glance(self._context), refusal))

    def after_denial(self, told: str) -> None:
        self._record(lasting.denial(told))

    def take_warning(self) -> str | None:
        warning, self._warning = self._warning, None
        return warning

    def _notice_repetition(self, seen: Observation) -> None:
        was_warned = self._since_warning is not None
        if self._since_warning is not None:
            self._since_warning += 1
            if self._since_warning < REPEATS:
                return
        if (loop := looping(seen)) is None or loop.fix is None:
            return
        self._warning, self._since_warning = loop.fix.say, 0
        self._context.emit(ev.Noted(text="The team is told that it repeats itself."))
        # New code that meets the same error may be honest debugging, unless it goes on and on.
        if was_warned or unchanged_runs(seen.blocks) >= REPEATS:
            self._record(Setback(cause="loop", evidence=loop.evidence[0]))

    def _record(self, setback: Setback | None) -> None:
        self._context.emit(*lasting.news_of(self._context.task, setback))
