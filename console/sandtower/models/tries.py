"""Getting one call through: in its turn at the endpoint's pace, and again for as long as helps."""

import asyncio
import contextlib
import difflib
import math
from dataclasses import dataclass, replace

from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted, Retrying
from sandtower.core.racing import first_of
from sandtower.core.spec import Api, ModelSpec
from sandtower.core.text import one_line
from sandtower.models.api import CallingTask, Endpoint, ModelPrompt, Reply
from sandtower.models.faults import LATER, Fault, Lesson, api_of
from sandtower.models.pace.health import DEFAULT_RETRIES, backoff, out_of_patience
from sandtower.models.pace.pace import Ticket
from sandtower.models.watch import ReplyWatch, Show

# A model can repeat itself without end, so a reply may only be as long as this many code blocks.
BLOCKS_IN_A_REPLY = 4
_LONGEST_RETRY_AFTER = 600.0
_LISTING_TIME = 3.0
_NAMES_SHOWN = 5
_MOST_LONE_FAILURES = 20  # too many for bad luck, even with an endpoint that fails every other call
_MOST_DOUBLINGS = 3  # how often the silence that a try is allowed may be doubled


class Overtaken(Exception):
    """Something happened while the call waited, so it is to be prepared again."""


@dataclass
class Tries:
    """What has become of one call so far. Times are the event loop's."""

    arrived: float
    not_before: float = 0.0
    first_failure: float | None = None
    failures: int = 0
    own_failures: int = 0  # those that were not the endpoint's, and may have been paid for
    timeouts: int = 0
    last_failure: float = math.inf
    lone_failures: int = 0  # server errors, with another call answered since the one before


@dataclass(frozen=True)
class Answer:
    """A try that the endpoint answered, and how long that took."""

    reply: Reply
    seconds: float
    capped: bool  # it was stopped here, and not by the endpoint


class Sender:
    """Sends one task's calls, and decides after each failure whether and when to try again."""

    def __init__(self, endpoint: Endpoint, task: CallingTask) -> None:
        self._endpoint = endpoint
        self._task = task
        self._under_way = bool(task.memory.endpoint)

    async def send(
        self, prompt: ModelPrompt, tokens: int, tries: Tries, show: Show
    ) -> Answer | Fault:
        """Returns a fault only if the prompt is too large, and raises when trying is of no use."""
        while True:
            outcome = await self._try(prompt, tokens, tries, show)
            if isinstance(outcome, Answer):
                self._under_way = True
                return outcome
            if outcome is not None:
                if outcome.kind == "full":
                    return outcome
                self.plan_retry(outcome, tries)

    def plan_retry(self, fault: Fault, tries: Tries) -> None:
        """Records the failure and sets the time of the next try, or raises if there is none."""
        model, now = self._task.spec.model, asyncio.get_running_loop().time()
        tries.first_failure = tries.first_failure or now
        tries.failures += 1
        if fault.kind in ("fluke", "full"):
            tries.own_failures += 1
        if fault.code == "model_timeout":
            tries.timeouts += 1
        if fault.kind == "down" and self._task.pace.last_answered > tries.last_failure:
            tries.lone_failures += 1
        tries.last_failure = now
        most = model.retries
        if most is None and tries.lone_failures >= _MOST_LONE_FAILURES:
            its_own = replace(fault, fix="Reword the task, or try another model.")
            raise its_own.error(f"{tries.failures} attempts, while other calls were answered")
        if most is None and tries.own_failures:
            most = DEFAULT_RETRIES + tries.failures - tries.own_failures
        if fault.kind in ("barred", "final") or (most is not None and tries.failures > most):
            raise fault.error(f"{tries.failures} attempts" if tries.failures > 1 else "")
        lasted = now - tries.first_failure
        if lasted >= model.patience:
            raise out_of_patience(fault, model.patience)
        wait = backoff(tries.failures, lasted) if fault.retry_after is None else fault.retry_after
        # An endpoint that keeps asking for no wait at all must not be called in a tight loop.
        if tries.failures > 2:
            wait = max(wait, backoff(tries.failures - 2, lasted))
        wait = min(wait, _LONGEST_RETRY_AFTER, model.patience - lasted)
        tries.not_before = now + wait
        self._task.record(
            Retrying(
                attempt=tries.failures,
                attempts=tries.failures + 1 if most is None else most + 1,
                patient=most is None,
                wait=wait,
                cause=fault.cause,
                limited=fault.kind in ("limited", "crowded"),
            )
        )

    async def _try(
        self, prompt: ModelPrompt, tokens: int, tries: Tries, show: Show
    ) -> Answer | Fault | None:
        """None if the endpoint asked for a change, which the next try has."""
        task, pace, model = self._task, self._task.pace, self._task.spec.model
        ticket = Ticket(
            task.id, model, tokens, self._under_way, tries.arrived, tries.failures, tries.not_before
        )
        ticket.suspect = pace.last_answered > (tries.first_failure or math.inf)
        fault = None
        try:
            await self._wait_for_turn(ticket)
            # A call that timed out may only have been slow, so the next is given twice as long.
            silence = model.idle_timeout * 2 ** min(tries.timeouts, _MOST_DOUBLINGS)
            cap = BLOCKS_IN_A_REPLY * task.spec.limits.code
            watch = ReplyWatch(task, ticket, show, silence, cap)
            lessons = _with_settings(pace.lessons, model)
            outcome = await watch.run(self._endpoint, _with_effort(prompt, model), lessons)
            if isinstance(outcome, Reply):
                pace.proven.add(api_of(lessons))
                seconds = asyncio.get_running_loop().time() - ticket.sent
                return Answer(outcome, seconds, watch.capped)
            if not self._learn(outcome, lessons):
                fault = await self._in_context(outcome, ticket, api_of(lessons))
            return fault
        finally:
            pace.finish(ticket, fault)

    async def _wait_for_turn(self, ticket: Ticket) -> None:
        self._task.pace.enter(ticket)
        if not ticket.admitted.done():
            with self._task.waiting_for_pace():
                await first_of(asyncio.shield(ticket.admitted), self._overtaken())
        if error := ticket.admitted.result():
            raise error

    async def _overtaken(self) -> SandtowerError | None:
        await self._task.call_outdated()
        raise Overtaken

    def _learn(self, fault: Fault, sent_with: frozenset[Lesson]) -> bool:
        """Whether the fault asks for a change that the call did not have, and that is allowed."""
        pace, model = self._task.pace, self._task.spec.model
        for lesson in fault.lessons:
            if lesson not in sent_with and _may_learn(lesson, sent_with, model, pace.proven):
                if lesson not in pace.lessons:
                    pace.lessons |= {lesson}
                    cause = fault.cause.rstrip(".")
                    self._task.record(Noted(text=f"{cause}. From now on {lesson}."))
                return True
        return False

    async def _in_context(self, fault: Fault, ticket: Ticket, api: Api) -> Fault:
        """The fault, in the light of what else is known of this try."""
        if fault.code == "model_context" and fault.kind == "crowded" and not ticket.shared:
            return replace(fault, kind="full")
        if fault.kind == "down" and ticket.replying:
            return replace(fault, kind="fluke")
        if fault.code in ("model_not_found", "model_protocol") and api in self._task.pace.proven:
            # The URL has worked, so this is a gateway whose server is away.
            return replace(fault, kind="down", code="model_server", fix=LATER)
        if fault.code == "model_unknown" and (names := await self._nearest_models()):
            return replace(fault, fix=f"The nearest that it has: {names}. {fault.fix}")
        return fault

    async def _nearest_models(self) -> str:
        names: list[str] = []
        self._task.pace.hold_back(_LISTING_TIME + 1)
        with contextlib.suppress(TimeoutError):
            names = await asyncio.wait_for(self._endpoint.model_names(), _LISTING_TIME)
        by_lower = {name[:200].lower(): name for name in names[:5000]}
        wanted = self._endpoint.address.model.lower()
        nearest = difflib.get_close_matches(wanted, by_lower, _NAMES_SHOWN, cutoff=0)
        return ", ".join(one_line(by_lower[name], 80) for name in nearest)


def _with_settings(lessons: frozenset[Lesson], model: ModelSpec) -> frozenset[Lesson]:
    """What the user has set wins over what the endpoint taught another task."""
    if model.api is not None:
        lessons -= {Lesson.USE_RESPONSES, Lesson.NO_RESPONSES}
    if model.api == "responses":
        lessons |= {Lesson.USE_RESPONSES}
    if model.reasoning_effort is not None:
        lessons -= {Lesson.NO_REASONING_WITH_TOOLS}
    return lessons


def _may_learn(
    lesson: Lesson, sent_with: frozenset[Lesson], model: ModelSpec, proven: set[Api]
) -> bool:
    if lesson == Lesson.USE_RESPONSES:
        return model.api is None
    if lesson == Lesson.NO_RESPONSES:
        return model.api is None and Lesson.USE_RESPONSES in sent_with and "responses" not in proven
    return lesson != Lesson.NO_REASONING_WITH_TOOLS or model.reasoning_effort is None


def _with_effort(prompt: ModelPrompt, model: ModelSpec) -> ModelPrompt:
    if model.reasoning_effort is None:
        return prompt
    options = {"reasoning_effort": model.reasoning_effort, **prompt.options}
    return prompt.model_copy(update={"options": options})
