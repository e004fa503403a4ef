"""One batch with its retries: the supervisor's summary of it, and its tasks, kept live."""

import asyncio
import contextlib
import itertools
import time
from dataclasses import dataclass

from sandtower.client.view import Fleet
from sandtower.core import events as ev
from sandtower.core.batch_summary import BatchSummary, Group
from sandtower.core.batches import latest_results
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pruned, Push, Revived
from sandtower.ui.state.link import SupervisorLink
from sandtower.ui.state.loader import Loader

LEAST_REST = 0.3  # seconds between two summaries
_REST_PER_SECOND = 20  # The supervisor spends at most about a twentieth of its time on them.


@dataclass(frozen=True)
class WantedBatch:
    """A task's `batch` and `original_batch`, or a batch by its id, or with neither the newest."""

    batch: str | None = None
    original_batch: str | None = None


@dataclass(eq=False)
class LoadedBatch:
    """A summary. Each group keeps its key and its place for as long as it has tasks."""

    summary: BatchSummary
    groups: dict[str, Group]


async def batch_to_show(link: SupervisorLink, batch: str, original_batch: str | None) -> str:
    """A retry counts with the batch that it retries, unless all of that has been pruned."""
    if original_batch:
        with contextlib.suppress(UsageError):
            await link.call(cmd.ListTasks(select=cmd.Selection(batch=original_batch), limit=1))
            return original_batch
    return batch


class BatchLoader(Loader[WantedBatch, LoadedBatch]):
    """Lists the tasks once and then follows their events. It asks for a new summary only after an
    event, and the longer a summary takes, the longer it rests before the next."""

    def __init__(self, link: SupervisorLink) -> None:
        super().__init__(link, every=0)
        self.revision = 0  # rises whenever the tasks may have changed
        self._batch: str | None = None
        self._fleet: Fleet | None = None
        self._questions: set[str] = set()  # the first try of each
        self._early: list[Push] | None = None  # pushed while the list was on its way
        self._listed = False
        self._rest_until: float | None = None  # None before the first fetch
        self._stale, self._hurried = asyncio.Event(), asyncio.Event()
        self._group_numbers = itertools.count(1)
        link.listeners.append(self._take)

    @property
    def tasks(self) -> dict[str, Task]:
        """By id. A task that was retried while the page was open is still among them."""
        return self._fleet.tasks if self._fleet and self.value else {}

    @property
    def latest(self) -> list[Task]:
        """The latest result of each question."""
        return latest_results(self.tasks.values())

    def holds(self, task: Task) -> bool:
        return self.value is not None and task.first_try in self._questions

    def hurry(self) -> None:
        """Cut the next rest short, since the operator is changing something."""
        self._hurried.set()

    def select(self, subject: WantedBatch | None) -> None:
        if subject != self.subject:
            self._batch = None
        super().select(subject)

    def stop(self) -> None:
        super().stop()
        self._listed, self._early, self._rest_until = False, None, None

    async def fetch(self, subject: WantedBatch) -> LoadedBatch:
        await self._wait_until_due()
        self._batch = self._batch or await self._find(subject)
        if not self._listed:
            await self._list(self._batch)
        began = time.monotonic()
        summary = await self.link.call(cmd.GetBatch(batch=self._batch))
        now = time.monotonic()
        self._rest_until = now + max(LEAST_REST, _REST_PER_SECOND * (now - began))
        return LoadedBatch(summary, self._keyed(summary.groups))

    async def _wait_until_due(self) -> None:
        if self._rest_until is not None:
            await self._stale.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurried.wait(), self._rest_until - time.monotonic())
        self._stale.clear()
        self._hurried.clear()
        self._rest_until = time.monotonic() + LEAST_REST

    async def _find(self, wanted: WantedBatch) -> str:
        if wanted.batch:
            return await batch_to_show(self.link, wanted.batch, wanted.original_batch)
        if newest := await self.link.call(cmd.ListBatches(limit=1)):
            return newest[0].id
        raise SandtowerError("No batches yet.")

    async def _list(self, batch: str) -> None:
        early: list[Push] = []
        self._early = early
        try:
            select = cmd.Selection(batch=batch, latest=True)
            tasks = await self.link.call(cmd.ListTasks(select=select))
        finally:
            if self._early is early:
                self._early = None
        assert self.link.fleet
        self._fleet = Fleet(cmd.Overview(status=self.link.fleet.status, tasks=tasks, requests=[]))
        self._questions = {task.first_try for task in tasks}
        self._listed = True
        self.revision += 1
        for push in early:
            self._take(push)

    def _take(self, push: Push) -> None:
        if not isinstance(push, ev.BaseEvent | Revived | Pruned):
            return
        if self._early is not None:
            self._early.append(push)
        elif not (self._listed and self._fleet):
            self._stale.set()
        elif self._concerns(push, self._fleet.tasks):
            self._fleet.apply(push)
            self.revision += 1
            self._stale.set()
            # An earlier try may be the latest result again, and the list may not hold it.
            if isinstance(push, Pruned) or self._kills_a_retry(push):
                self._listed = False

    def _concerns(self, push: Push, tasks: dict[str, Task]) -> bool:
        if isinstance(push, ev.Submitted):
            return push.original in self._questions
        if isinstance(push, Revived):
            return push.task.id in tasks
        if isinstance(push, Pruned):
            return any(task in tasks or task in self._questions for task in push.tasks)
        return isinstance(push, ev.BaseEvent) and push.task in tasks

    def _kills_a_retry(self, push: Push) -> bool:
        if not isinstance(push, ev.Ended):
            return False
        return push.state == "killed" and push.task not in self._questions

    def _keyed(self, groups: list[Group]) -> dict[str, Group]:
        """A group is the same as an earlier one that was like it and shares a task with it."""
        before = self.value.groups if self.value else {}
        keys = {
            (task, group.kind, group.remedy): key
            for key, group in before.items()
            for task in group.tasks
        }
        keyed: dict[str, Group] = {}
        for group in groups:
            earlier = (keys.get((task, group.kind, group.remedy)) for task in group.tasks)
            key = next((key for key in earlier if key and key not in keyed), None)
            keyed[key or str(next(self._group_numbers))] = group
        return {key: keyed[key] for key in sorted(keyed, key=int)}
