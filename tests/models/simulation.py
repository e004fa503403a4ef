"""Whole batches against a simulated endpoint, on a clock that jumps over every wait.

The pace, the retries, the timeouts and the reading of refusals are the real ones.
"""

import asyncio
import contextlib
import functools
import random
import selectors
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import httpx2

from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, ModelSpec, TaskSpec
from sandtower.models import watch
from sandtower.models.address import address_of
from sandtower.models.api import ModelPrompt, Reply, ReplyPiece
from sandtower.models.classify import classify
from sandtower.models.memory import Memory
from sandtower.models.messages import Message
from sandtower.models.pace.pace import Pace
from sandtower.models.secrets import Secrets
from sandtower.models.tries import Sender, Tries
from tests.support.limits import Unlimited, Verdict

REFUSED_CONNECTION = Verdict(0)
TOKENS = 500


class _JumpingSelector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and nothing is due"
        self.now += timeout + 1e-6
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now


@dataclass
class Batch:
    limit: object = field(default_factory=Unlimited)
    tasks: int = 40
    calls: int = 3
    slots: int = 64
    first_token: tuple = (0.05, 0.15)  # the least and the most seconds
    writing: tuple = (0.05, 0.15)
    served_at_once: int = 10_000  # the rest stand in line
    poisoned: int = 0  # the calls of the first so many tasks always get HTTP 500
    model: dict = field(default_factory=dict)
    seed: int = 0

    def run(self):
        random.seed(self.seed)
        with asyncio.Runner(loop_factory=_Loop) as runner:
            clock = functools.partial(Stopwatch, now=runner.get_loop().time)
            with mock.patch.object(watch, "Stopwatch", clock):
                return runner.run(self._simulate())

    async def _simulate(self):
        return await _Simulation(self).run()


@dataclass
class Outcome:
    seconds: float = 0.0
    answered: list = field(default_factory=list)  # when each such call arrived
    refused: list = field(default_factory=list)
    started: list = field(default_factory=list)  # when each task did
    errors: list = field(default_factory=list)
    limits_learnt: set = field(default_factory=set)  # on calls at once
    most_in_flight: int = 0
    most_live: int = 0

    @property
    def refused_share(self):
        return len(self.refused) / (len(self.refused) + len(self.answered))

    @property
    def rate(self):
        return len(self.answered) / self.seconds


class _Simulation:
    """It is the endpoint and the scheduler."""

    def __init__(self, batch):
        self._batch, self._outcome = batch, Outcome()
        self._spec = TaskSpec(prompt="p", model=ModelSpec(base_url="http://model", **batch.model))
        self.address = address_of(self._spec.model, Credentials())
        self._changed = asyncio.Event()
        self._pace = Pace(self.address, self._changed.set)
        self._workers = asyncio.Semaphore(batch.served_at_once)
        self._in_flight = 0
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()

    @property
    def _now(self):
        return self._loop.time() - self._began

    async def run(self):
        queue, live, pace = deque(range(self._batch.tasks)), set(), self._pace
        pace.reopen(has_answered=False)
        while queue or live:
            while queue and (error := pace.verdict("queued", self._spec.model, self._began)):
                self._outcome.errors.append((queue.popleft(), error))
            while queue and len(live) < self._batch.slots and pace.has_room():
                pace.join(name := str(queue.popleft()), self._spec.model)
                live.add(asyncio.create_task(self._task(name)))
            self._outcome.most_live = max(self._outcome.most_live, len(live))
            self._outcome.limits_learnt |= {pace.reading().max_calls} - {None}
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), 1)
            live -= {task for task in live if task.done() and task.result() is None}
        return self._outcome

    async def _task(self, name):
        self._outcome.started.append(self._now)
        host = SimpleNamespace(
            id=name,
            spec=self._spec,
            pace=self._pace,
            memory=Memory(),
            call_outdated=asyncio.Event().wait,
            waiting_for_pace=contextlib.nullcontext,
            record=lambda event: None,
        )
        sender, prompt = Sender(self, host), ModelPrompt(agent=name, messages=())
        self._pace.team_ready(name)
        try:
            for call in range(self._batch.calls):
                await asyncio.sleep(random.uniform(0.3, 0.9) if call == 1 else 0.06)
                await sender.send(prompt, TOKENS, Tries(self._loop.time()), lambda *_: None)
        except SandtowerError as error:
            self._outcome.errors.append((name, error))
        self._outcome.seconds = self._now
        self._pace.leave(name)

    async def send(self, prompt, lessons, watcher):
        batch, outcome = self._batch, self._outcome
        await asyncio.sleep(random.uniform(0.002, 0.02))
        verdict = batch.limit.judge(self._loop.time(), TOKENS, self._in_flight)
        if int(prompt.agent) < batch.poisoned:
            verdict = Verdict(500, "Internal error")
        (outcome.answered if verdict.status == 200 else outcome.refused).append(self._now)
        watcher.on_headers(verdict.headers)
        if verdict.status != 200:
            return classify(_error(verdict), self.address, Secrets(self._spec.model, Credentials()))
        self._in_flight += 1
        outcome.most_in_flight = max(outcome.most_in_flight, self._in_flight)
        try:
            async with self._workers:
                await asyncio.sleep(random.uniform(*batch.first_token))
                watcher.on_piece(ReplyPiece("a"))
                await asyncio.sleep(random.uniform(*batch.writing))
        finally:
            self._in_flight -= 1
        return Reply(message=Message(role="agent", source="coder", text="a"))


def _error(verdict):
    if verdict is REFUSED_CONNECTION:
        return httpx2.ConnectError("refused")
    error = Exception(verdict.words)
    error.status_code, error.response = verdict.status, verdict
    return error
