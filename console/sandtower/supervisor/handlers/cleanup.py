"""Commands that clear things away: the reaper's, and prune."""

import time

from sandtower.core.errors import UsageError
from sandtower.core.readings import Leftover
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pruned
from sandtower.reaper.reaper import Reaper
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.journal import pruning


async def on_leftovers(session: Session, command: cmd.ListLeftovers) -> list[Leftover]:
    found = await (await _reaper(session)).list(command.usage)
    session.supervisor.monitor.orphans = sum(leftover.status == "orphan" for leftover in found)
    return found


async def on_inspect(session: Session, command: cmd.InspectLeftover) -> str:
    return await (await _reaper(session)).inspect(command.id)


async def on_reap(session: Session, command: cmd.Reap) -> list[Leftover]:
    return await (await _reaper(session)).act(command.ids, command.action)


async def on_prune(session: Session, command: cmd.Prune) -> cmd.PrunePlan:
    if command.older_than is None and command.max_size is None and command.only is None:
        raise UsageError("Say what to prune: --older-than 30d, or --max-size 2g.")
    journal, ledger = session.services.journal, session.ledger
    store = session.services.store
    async with session.services.pruning:
        plan = await journal.read(pruning.plan, store, command, time.time())
        if command.dry_run:
            return plan
        # One may have been resumed while the plan was made.
        gone = [task for task in plan.tasks if task.id not in ledger.live]
        ids = tuple(task.id for task in gone)
        with journal.writing(durable=True) as db:
            pruning.delete(db, ids, command, time.time())
        session.services.hub.announce(Pruned(tasks=ids))
        await journal.read(pruning.collect, store)
        pruning.shrink(journal.db)
    return plan.model_copy(update={"tasks": gone})


async def _reaper(session: Session) -> Reaper:
    return Reaper(await session.services.link.engine_for(session.hello), session.services.home)
