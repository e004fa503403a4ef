"""The fleet's one queue of requests. A decision is journalled before anything acts on it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

from sandtower.core import events as ev
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.policy import Ask, Settled, forbidden, settle
from sandtower.core.racing import first_of
from sandtower.core.requests import Request, RequestKind
from sandtower.core.spec import Credentials, Language
from sandtower.core.state import Task
from sandtower.core.text import digest
from sandtower.core.units import format_duration
from sandtower.core.waiting import follow
from sandtower.supervisor.journal import contexts
from sandtower.supervisor.ledger import Ledger
from sandtower.supervisor.notify import Notifier

T = TypeVar("T")
Waiting = Callable[[Request], AbstractContextManager[None]]


@dataclass
class _Pending:
    request: Request
    answer: asyncio.Future[ev.Decided]


class ApprovalQueue:
    """Gets each request its decision. One is on the disk before its asker learns of it."""

    def __init__(self, ledger: Ledger, notifier: Notifier) -> None:
        self._ledger = ledger
        self._notifier = notifier
        self._waiting: dict[str, _Pending] = {}
        self._by_task: dict[str, list[_Pending]] = {}  # each task is asked about once a second

    def pending(self, task: str | None = None) -> list[Request]:
        """Oldest first."""
        waiting = self._waiting.values() if task is None else self._by_task.get(task, ())
        return [entry.request for entry in waiting]

    def get(self, request_id: str) -> Request | None:
        waiting = self._waiting.get(request_id)
        return waiting.request if waiting else None

    def decision(self, request_id: str) -> asyncio.Future[ev.Decided]:
        """Resolves when a request that waits now is decided or withdrawn. It may be cancelled."""
        return asyncio.shield(self._waiting[request_id].answer)

    def amend(self, event: ev.Rehearsed | ev.Intervened) -> None:
        """Journal an event that adds to what is shown with its task's waiting requests."""
        self._ledger.emit(event)
        for waiting in self._waiting.values():
            waiting.request = follow(waiting.request, event)

    def draft(
        self,
        task: str,
        kind: RequestKind,
        content: str,
        language: Language | None = None,
        position: tuple[int, int] = (1, 1),
        previous: str | None = None,
    ) -> Request:
        """A request that has no id yet."""
        return Request(
            id="",
            task=task,
            task_name=self._ledger.task(task).name,
            kind=kind,
            content=content,
            sha256=digest(content),
            at=time.time(),
            language=language,
            position=position,
            previous=previous,
        )

    async def ask(self, draft: Request, waiting: Waiting, credentials: Credentials) -> ev.Decided:
        """Get a decision, from the task's policy or else from a person, within `waiting`."""
        (ruling,) = await self.judge(settle, [draft])
        if isinstance(ruling, Settled):
            return await self.record(draft, ruling)
        decided = await self._ask_person(draft, ruling, waiting, credentials)
        await self._ledger.journal.flush()
        return decided

    async def record_own(self, task: str, command: str, flag: str) -> ev.Decided:
        """A shell command of the user's own, which only a rule can deny."""
        draft = self.draft(task, "code", command, "sh")
        (denial,) = await self.judge(forbidden, [draft])
        return await self.record(draft, denial or Settled("approved", flag))

    async def record(self, draft: Request, settled: Settled) -> ev.Decided:
        """Journal a request that needs no person, together with its decision."""
        request = self._numbered(draft)
        decided = decision_on(request, settled)
        self._ledger.emit(ev.Requested(task=draft.task, request=request, asked=False), decided)
        await self._ledger.journal.flush()
        return decided

    async def judge(
        self, policy: Callable[[Task, Request], T], requests: Sequence[Request]
    ) -> list[T]:
        """What `policy` says of each request, by its task's rules as they are when this returns.

        Rules parse the code, which can take seconds, so they are judged beside the loop.
        """
        while True:
            tasks = [self._ledger.task(request.task) for request in requests]
            rulings = map(policy, tasks, requests)
            if not any(map(_may_take_long, tasks, requests)):
                return list(rulings)
            judged = await asyncio.to_thread(list, rulings)
            if all(_same_policy(task, self._ledger.task(task.id)) for task in tasks):
                return judged

    def conclude(self, decisions: Sequence[ev.Decided]) -> None:
        """Journal decisions on waiting requests, and only then let their tasks go on."""
        waiting = [self._waiting[decided.request] for decided in decisions]
        if any(decided.decision == "approved" for decided in decisions):
            self._ledger.journal.require_room()
        self._ledger.emit(*decisions)
        for entry, decided in zip(waiting, decisions, strict=True):
            self._remove(decided.request)
            entry.answer.set_result(decided)

    def withdraw(self, task: str, kind: RequestKind | None = None) -> None:
        for request in self.pending(task):
            if kind in (None, request.kind):
                self._withdraw(request)

    def withdraw_calls_of_block(self, task: str) -> None:
        for request in self.pending(task):
            if request.block:
                self._withdraw(request)

    async def reconsider(self, tasks: set[str]) -> None:
        """Decide the waiting requests that these tasks' policies now settle."""
        requests = [request for request in self.pending() if request.task in tasks]
        rulings = await self.judge(settle, requests)
        self.conclude(
            [
                decision_on(request, ruling)
                for request, ruling in zip(requests, rulings, strict=True)
                if isinstance(ruling, Settled) and request.id in self._waiting
            ]
        )

    async def _ask_person(
        self, draft: Request, ask: Ask, waiting: Waiting, credentials: Credentials
    ) -> ev.Decided:
        task = self._ledger.task(draft.task)
        approval = task.spec.approval
        expires_at = None if approval.expiry is None else draft.at + approval.expiry
        context = self._ledger.journal.query_now(contexts.of_request, task, draft)
        why = " ".join(filter(None, (draft.why, ask.why)))
        request = self._numbered(draft, why=why, expires_at=expires_at, context=context)
        answer: asyncio.Future[ev.Decided] = asyncio.get_running_loop().create_future()
        with waiting(request):
            self._ledger.emit(ev.Requested(task=request.task, request=request, asked=True))
            self._waiting[request.id] = _Pending(request, answer)
            self._by_task.setdefault(request.task, []).append(self._waiting[request.id])
            self._notifier.tell_of_request(approval, request, credentials)
            try:
                if approval.expiry is not None:
                    await first_of(asyncio.shield(answer), self._expire(request, approval.expiry))
                return await asyncio.shield(answer)
            finally:
                self._withdraw(request)

    async def _expire(self, request: Request, seconds: float) -> ev.Decided:
        await Stopwatch(seconds).expired()
        reason = f"The request expired: nobody decided within {format_duration(seconds)}."
        expired = ev.Decided(
            task=request.task, request=request.id, decision="expired", by="expiry", reason=reason
        )
        if request.id in self._waiting:
            self.conclude([expired])
        return expired

    def _remove(self, request_id: str) -> _Pending:
        entry = self._waiting.pop(request_id)
        task = entry.request.task
        if others := [other for other in self._by_task.pop(task) if other is not entry]:
            self._by_task[task] = others
        return entry

    def _withdraw(self, request: Request) -> None:
        if request.id not in self._waiting:
            return
        waiting = self._remove(request.id)
        withdrawn = ev.Decided(
            task=request.task, request=request.id, decision="withdrawn", by="sandtower"
        )
        waiting.answer.set_result(withdrawn)
        # If the journal cannot take it now, the task's end records it.
        with contextlib.suppress(SandtowerError):
            self._ledger.emit(withdrawn)

    def _numbered(self, draft: Request, **fields: object) -> Request:
        self._ledger.journal.require_room()
        return draft.model_copy(update={"id": str(self._ledger.journal.next("request")), **fields})


def _may_take_long(task: Task, request: Request) -> bool:
    """A block may call tools by the thousand, and matching their names is not worth a thread."""
    rules = task.spec.approval.rules
    if request.kind == "tool":
        return any(rule.tools is not None and rule.pattern is not None for rule in rules)
    return bool(rules)


def _same_policy(one: Task, other: Task) -> bool:
    return (one.spec, one.grant, one.alarms) == (other.spec, other.grant, other.alarms)


def refusal(decided: ev.Decided) -> str:
    """Why a request was not approved, for the model."""
    return f"Reason: {decided.reason}" if decided.reason else "No reason was given."


def decision_on(request: Request, settled: Settled) -> ev.Decided:
    return ev.Decided(
        task=request.task,
        request=request.id,
        decision=settled.decision,
        by=settled.by,
        reason=settled.reason,
    )
