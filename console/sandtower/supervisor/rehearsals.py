"""The rehearsals that are under way: one for a request, and only a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NoReturn

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.policy import forbidden
from sandtower.core.racing import Background, cancel_all, first_of
from sandtower.core.rehearsal import Rehearsal
from sandtower.core.requests import Request
from sandtower.supervisor.approvals import ApprovalQueue
from sandtower.supervisor.ledger import Ledger

AT_ONCE = 2

Run = Callable[[], Awaitable[Rehearsal]]


@dataclass
class _Shared:
    work: asyncio.Task[Rehearsal]
    by: str
    askers: int = 0


class Rehearsals:
    """A rehearsal lasts while its request waits, and somebody waits for its result."""

    def __init__(self, ledger: Ledger, approvals: ApprovalQueue, background: Background) -> None:
        self._ledger = ledger
        self._approvals = approvals
        self._background = background
        self._under_way: dict[str, _Shared] = {}
        self._room = asyncio.Semaphore(AT_ONCE)

    async def result(self, request: Request, by: str, run: Run) -> Rehearsal:
        """Starts one, or joins the one that the request has."""
        shared = self._under_way.get(request.id)
        if shared is None or shared.work.done():
            decision = self._approvals.decision(request.id)
            work = first_of(_overtaken(decision), self._rehearse(request, by, run))
            shared = self._under_way[request.id] = _Shared(self._background.start(work), by)
        elif by != shared.by:
            self._audit(request, by)
        shared.askers += 1
        try:
            return await asyncio.shield(shared.work)
        finally:
            shared.askers -= 1
            if not shared.askers:
                if self._under_way.get(request.id) is shared:
                    del self._under_way[request.id]
                await cancel_all([shared.work])

    async def _rehearse(self, request: Request, by: str, run: Run) -> Rehearsal:
        task = request.task
        await self.require_allowed(request)
        async with self._room:
            self._audit(request, by)
            await self._ledger.journal.flush()
            rehearsal = await run()
        if self._approvals.get(request.id):
            self._approvals.amend(ev.Rehearsed(task=task, request=request.id, rehearsal=rehearsal))
        return rehearsal

    def _audit(self, request: Request, by: str) -> None:
        text = f"request {request.id}, sha256 {request.sha256}"
        self._ledger.emit(ev.Intervened(task=request.task, action="rehearse", text=text, by=by))

    async def require_allowed(self, request: Request) -> None:
        (denial,) = await self._approvals.judge(forbidden, [request])
        if denial:
            raise SandtowerError(f"Request {request.id} cannot be rehearsed. {denial.reason}")


async def _overtaken(decision: Awaitable[ev.Decided]) -> NoReturn:
    decided = await decision
    raise SandtowerError(
        f"Request {decided.request} was {decided.decision} by {decided.by}, "
        "so its rehearsal was ended.",
        "decided",
    )
