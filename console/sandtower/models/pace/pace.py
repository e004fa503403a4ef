"""The queue of calls to one endpoint, which all tasks that use it share."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from sandtower.core.errors import SandtowerError
from sandtower.core.pacing import PaceReading
from sandtower.core.spec import Api, ModelSpec
from sandtower.models.address import Address
from sandtower.models.faults import Fault, Lesson
from sandtower.models.headers import read_limits
from sandtower.models.pace.allowance import Allowance
from sandtower.models.pace.concurrency import Concurrency, LineDetector
from sandtower.models.pace.health import Health
from sandtower.models.pace.rate import Rate

N = TypeVar("N", int, float)

# A refusal comes at once. So a batch begins with a few calls, each answer lets two more go, and all
# the rest follow after this long.
_TRIAL_CALLS, _TRIAL_TIME = 4, 1.0
_TEAM_DUE = 30.0  # seconds for which a task that waits for its image holds others back
_CALL_DUE = 5.0  # seconds within which a team that is ready is expected to make its first call
_LEAD = 1.5  # seconds before its first call could go that a task is started
_HEAD_START = 10.0  # seconds by which the call of a task under way goes before a new task's
_TOGETHER = 1.0  # calls sent within this long may reach the server in either order
_EAGER_ROUNDS = 8  # of failures, after which an outage is likelier than a run of bad prompts
# Starting a task or a call is work for the event loop. With thousands at a stroke, its turns would
# take so long that every attempt to connect timed out, and the endpoint would be taken to be down.
MOST_STARTING = 64  # tasks that have yet to make their first call
BURST, BURST_TIME = 64, 0.25  # calls in flight that were sent within so many seconds
_BRIEF = 2.0  # a longer Retry-After is not about the calls in flight


@dataclass(eq=False)
class Ticket:
    """One try of a call, from its place in the queue to its end. Times are the event loop's."""

    task: str
    model: ModelSpec
    tokens: int  # an estimate
    under_way: bool  # its task has had a reply before
    arrived: float  # at the call's first try
    failures: int = 0  # of the call's earlier tries
    not_before: float = 0.0
    suspect: bool = False  # others have been answered since it first failed
    # The pace fills in the rest.
    admitted: asyncio.Future[SandtowerError | None] = field(default_factory=asyncio.Future)
    number: int = 0
    sent: float = 0.0
    ahead: int = 0  # calls in flight when it was sent
    shared: bool = False  # another call has been in flight beside it
    replying: bool = False
    last_grew: float = 0.0  # when a piece of its reply last arrived
    spent: dict[str, float] = field(default_factory=dict)

    def cost(self, counted: str) -> int:
        return self.tokens if counted == "tokens" else 1


class Pace:
    """Lets calls go as fast as the endpoint takes them, and holds what is learnt of it.

    `changed` is called whenever there may be room for another task, or reason to end the queue.
    """

    def __init__(self, address: Address, changed: Callable[[], None] = lambda: None) -> None:
        self.address = address
        self.lessons: frozenset[Lesson] = frozenset()
        self.proven: set[Api] = set()  # the APIs through which it has answered
        self.last_answered = -math.inf  # when the latest call that was answered had been sent
        self.window: int | None = None  # in tokens, as a refusal or a loss showed it
        self._changed = changed
        self._loop = asyncio.get_running_loop()
        self._health = Health()
        self._rate = Rate()
        self._concurrency = Concurrency()
        self._queueing = LineDetector(self._concurrency)
        self._allowances = {"requests": Allowance(), "tokens": Allowance()}
        self._members: set[str] = set()
        self._ceilings: dict[str, ModelSpec] = {}  # of the members that were given one
        self._expected: dict[str, float] = {}  # tasks yet to call, and until when they count
        self._waiting: list[Ticket] = []
        self._in_flight: list[Ticket] = []
        self._count = 0
        self._last_sent = -math.inf
        self._last_ended = (0.0, 0.0)  # when the last call that ended was sent, and when it ended
        self._trial_calls, self._trial_ends = _TRIAL_CALLS, math.inf
        self._trial_begun = False
        self._timer: asyncio.TimerHandle | None = None

    # For the scheduler

    @property
    def in_use(self) -> bool:
        return bool(self._members)

    @property
    def troubled(self) -> bool:
        return self._health.fault is not None

    def reopen(self, has_answered: bool) -> None:
        """Tasks have been queued. `has_answered` tells that the endpoint once answered them."""
        self._health.has_answered |= has_answered
        if self.troubled and Lesson.NO_RESPONSES in self.lessons:
            self.lessons -= {Lesson.USE_RESPONSES, Lesson.NO_RESPONSES}
        if self.troubled or not self._members:
            self.hold_back(math.inf)
            self._trial_begun = False
        self._health.try_afresh()
        self._dispatch()

    def has_room(self) -> bool:
        """Whether a task that started now would do more than wait."""
        now = self._loop.time()
        expected = sum(until > now for until in self._expected.values())
        if expected >= MOST_STARTING:
            return False
        if self._health.failures > 1:
            # Failing calls may have a fault of their own. So once all that wait have been tried,
            # one new task starts, and its call is the next probe.
            enough = 1 if self._health.rounds <= _EAGER_ROUNDS else 3
            tried = all(ticket.failures >= enough for ticket in self._waiting)
            due = self._ready_at(now, 1, 0) <= now + _LEAD
            probing = now < self._last_sent + _TRIAL_TIME and self._in_flight
            return tried and due and not (expected or probing)
        pending = expected + sum(ticket.not_before <= now for ticket in self._waiting)
        if now < self._trial_ends and pending + self._unanswered() >= self._trial_calls:
            return False
        most = self._most_at_once()
        if most is not None and len(self._in_flight) + pending > most:
            return False
        tokens = self._waiting[-1].tokens if self._waiting else 1
        return self._ready_at(now, tokens, pending) <= now + _LEAD

    def verdict(self, task: str, model: ModelSpec, waiting_since: float) -> SandtowerError | None:
        return self._health.verdict(task, model, waiting_since, self._loop.time())

    def join(self, task: str, model: ModelSpec) -> None:
        self._members.add(task)
        if model.max_calls or model.calls_per_minute:
            self._ceilings[task] = model
        self._expected[task] = self._loop.time() + _TEAM_DUE

    def team_ready(self, task: str) -> None:
        """Its first call is due. If none comes, as from a team's own client, others start."""
        due = self._loop.time() + _CALL_DUE
        self._trial_ends = min(self._trial_ends, due)
        if task in self._expected:
            self._expected[task] = due

    def leave(self, task: str) -> None:
        self._members.remove(task)
        self._ceilings.pop(task, None)
        self._expected.pop(task, None)
        self._dispatch()

    def reading(self, queued: int = 0) -> PaceReading:
        now, fault = self._loop.time(), self._health.fault
        learnt = 60 * self._rate.per_second if self._rate.per_second else None
        rate = _lowest([learnt, self._most_a_minute()])
        due = self._ready_at(now, self._waiting[0].tokens if self._waiting else 1, 0)
        if fault and self._waiting:
            due = max(due, min(ticket.not_before for ticket in self._waiting))
        held = due > now + 1 or (due > now and fault is not None)
        failing = fault is not None and fault.kind in ("down", "barred")
        return PaceReading(
            model=self.address.model,
            endpoint=self.address.label,
            calls_per_minute=None if rate is None else round(rate, 2),
            max_calls=self._most_at_once(),
            in_flight=len(self._in_flight),
            waiting=len(self._waiting),
            queued=queued,
            next_try=round(time.time() + due - now, 1) if held else None,
            trouble=fault.cause if fault and (failing or self._health.failures > 1) else None,
            failing_since=round(time.time() + self._health.since - now) if failing else None,
        )

    # For a call

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def enter(self, ticket: Ticket) -> None:
        """`ticket.admitted` then gives None when the call may go, or the error that ends it."""
        self._expected.pop(ticket.task, None)
        self._waiting.append(ticket)
        self._dispatch()

    def read_headers(self, ticket: Ticket, headers: Mapping[str, str]) -> None:
        now = self._loop.time()
        for counted, stated in read_limits(headers).items():
            self._allowances[counted].read(stated, ticket.spent[counted], ticket.sent, now)

    def progressed(self, ticket: Ticket) -> None:
        """A part of the reply has arrived."""
        ticket.last_grew = now = self._loop.time()
        if ticket.replying:
            return
        unanswered = [other for other in self._in_flight if not other.replying]
        self._queueing.began(
            ticket.sent,
            now,
            ahead=ticket.ahead,
            in_turn=unanswered[0] is ticket,
            replying=len(self._in_flight) - len(unanswered),
        )
        ticket.replying = True
        self.last_answered = max(self.last_answered, ticket.sent)
        self._concurrency.answered(ticket.ahead, self._in_flight.index(ticket))
        self._health.answered(ticket.sent)
        self._trial_calls += 1
        self._dispatch()

    def hold_back(self, seconds: float) -> None:
        """A refusal is being looked into. Until then, only a few calls are to meet the same."""
        self._trial_calls, self._trial_ends = _TRIAL_CALLS, self._loop.time() + seconds

    def stands_in_line(self, ticket: Ticket, within: float) -> bool:
        """Whether the server has, within so many seconds, worked on a call ahead of this one."""
        moves = [self._last_ended, *((other.sent, other.last_grew) for other in self._in_flight)]
        since = self._loop.time() - within
        ahead = (at for sent, at in moves if sent <= ticket.sent + _TOGETHER)
        return not ticket.replying and max(ahead, default=0.0) > max(since, ticket.sent)

    def finish(self, ticket: Ticket, fault: Fault | None = None) -> None:
        """The try is over, with or without a fault, or it was given up."""
        now = self._loop.time()
        if ticket in self._waiting:
            self._waiting.remove(ticket)
        elif ticket in self._in_flight:
            self._in_flight.remove(ticket)
            if ticket.replying:
                self._last_ended = (ticket.sent, now)
            if fault is not None and _tells_of_the_endpoint(fault, ticket):
                self._learn(ticket, fault, now)
            elif self._health.down:
                self._health.next_try = now  # the probe found nothing out
        self._dispatch()

    def _learn(self, ticket: Ticket, fault: Fault, now: float) -> None:
        in_a_row = self._health.fault is not None
        self._health.failed(fault, ticket.task, ticket.sent, now)
        others = len(self._in_flight)
        if fault.kind == "barred":
            self.hold_back(2 * _TRIAL_TIME)
        elif fault.kind == "crowded" and ticket.shared:
            self._concurrency.lower(max(others, ticket.ahead // 2))
        elif fault.kind != "down":
            stated = self._allowances.items()
            if any(allowance.explains_refusal(ticket.cost(name)) for name, allowance in stated):
                return
            brief = (fault.retry_after or 0) <= _BRIEF
            if brief and self._concurrency.explains_refusal(others, in_a_row):
                self._concurrency.lower(others)
            else:
                self._rate.refused(ticket.number, now, self._health.pause(now))

    # Letting calls go

    def _dispatch(self) -> None:
        now = self._loop.time()
        if self.troubled:
            self._fail_hopeless_calls(now)
        wake = now + 0.5
        while due := [ticket for ticket in self._waiting if ticket.not_before <= now]:
            ticket = min(due, key=self._rank)
            if self._is_full(now):
                break
            if (ready := self._ready_at(now, ticket.tokens, 0)) > now:
                wake = min(wake, ready)
                break
            self._send(ticket, now)
        if self._timer:
            self._timer.cancel()
        if now < self._trial_ends < wake:
            wake = self._trial_ends
        if self._waiting or now < self._trial_ends < math.inf:
            later = (ticket.not_before for ticket in self._waiting if ticket.not_before > now)
            self._timer = self._loop.call_at(min([wake, *later]), self._dispatch)
        self._changed()

    def _fail_hopeless_calls(self, now: float) -> None:
        for ticket in list(self._waiting):
            if error := self._health.verdict(ticket.task, ticket.model, ticket.arrived, now):
                self._waiting.remove(ticket)
                ticket.admitted.set_result(error)

    def _rank(self, ticket: Ticket) -> tuple[int, float]:
        # Probes take turns, so that none uses up the retries of one task.
        failures = ticket.failures if self._health.down else 0
        return failures, ticket.arrived + (0 if ticket.under_way else _HEAD_START)

    def _send(self, ticket: Ticket, now: float) -> None:
        self._waiting.remove(ticket)
        self._count += 1
        ticket.number, ticket.sent, ticket.ahead = self._count, now, len(self._in_flight)
        if self._in_flight:
            ticket.shared = True
            self._in_flight[-1].shared = True  # those before it are marked already
        self._in_flight.append(ticket)
        self._last_sent = now
        if not self._trial_begun:
            self._trial_begun, self._trial_ends = True, min(self._trial_ends, now + _TRIAL_TIME)
        self._rate.sent(ticket.number, now)
        for counted, allowance in self._allowances.items():
            allowance.spent += ticket.cost(counted)
            ticket.spent[counted] = allowance.spent
        if self._health.down:
            self._health.probing(now)
        ticket.admitted.set_result(None)

    def _is_full(self, now: float) -> bool:
        on_trial = 1 if self._barred else self._trial_calls
        if now < self._trial_ends and self._unanswered() >= on_trial:
            return True
        most = self._most_at_once()
        return most is not None and len(self._in_flight) >= most

    @property
    def _barred(self) -> bool:
        return self._health.fault is not None and self._health.fault.kind == "barred"

    def _ready_at(self, now: float, tokens: int, ahead: int) -> float:
        """When a call of so many tokens may go, behind `ahead` like it."""
        times = [
            self._rate.ready_at(ahead),
            self._allowances["requests"].ready_at(ahead + 1, now),
            self._allowances["tokens"].ready_at((ahead + 1) * tokens, now),
            self._health.next_try if self._health.down else 0.0,
        ]
        if len(self._in_flight) >= BURST:
            times.append(self._in_flight[-BURST].sent + BURST_TIME)
        if ceiling := self._most_a_minute():
            gap = 60 / ceiling
            times.append(max(self._last_sent + gap, now) + ahead * gap)
        return max(times)

    def _unanswered(self) -> int:
        return sum(not ticket.replying for ticket in self._in_flight)

    def _most_at_once(self) -> int | None:
        given = (model.max_calls for model in self._ceilings.values())
        return _lowest([self._concurrency.limit, *given])

    def _most_a_minute(self) -> float | None:
        return _lowest([model.calls_per_minute for model in self._ceilings.values()])


def _lowest(limits: list[N | None]) -> N | None:
    """None stands for no limit."""
    return min((limit for limit in limits if limit), default=None)


def _tells_of_the_endpoint(fault: Fault, ticket: Ticket) -> bool:
    if fault.kind == "down":
        return not ticket.suspect or fault.code == "model_unreachable"
    return fault.kind in ("limited", "crowded", "barred")
