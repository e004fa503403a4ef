"""Changing a task's limits and network, in its spec and in its running sandbox."""

import functools

from sandtower.core import events as ev
from sandtower.core.errors import UsageError
from sandtower.core.spec import Adjustment
from sandtower.core.state import Task
from sandtower.settings.adjust import adjusted, describe
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.handlers.starting import require_prices


async def adjust(session: Session, task: Task, change: Adjustment) -> None:
    if not task.ended and (change.model or change.base_url):
        raise UsageError("A live task keeps its model. Fork it to try another.")
    spec = adjusted(task.spec, change)
    if change.cost_budget and not task.cost_counted:
        await require_prices(session, [spec], session.scheduler.credentials_of(task))
    record = functools.partial(_record, session, task.id, change)
    if run := session.run_of(task):
        await run.adjust(change, record)
    else:
        record()
    session.services.approvals.reconsider({task.id})


def _record(session: Session, task_id: str, change: Adjustment) -> None:
    task = session.ledger.task(task_id)
    spec = adjusted(task.spec, change)
    action = "cut" if change == Adjustment(network="none") else "set"
    events: list[ev.Event] = [
        session.did(task, action, describe(change)),
        ev.SpecChanged(task=task.id, spec=spec),
    ]
    if task.grant and not spec.sealed:
        events.append(ev.Granted(task=task.id, grant=None, by="sandtower"))
    session.ledger.emit(*events)
