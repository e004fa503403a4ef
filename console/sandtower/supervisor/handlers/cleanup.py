"""Commands that clear things away: the reaper's, prune and mend."""

import asyncio
import functools
import time
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.findings import Finding
from sandtower.core.readings import Leftover
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pruned
from sandtower.reaper.reaper import Reaper
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import pruning
from sandtower.supervisor.mending.mend import Mender

_PRUNED_AT_ONCE = 20


async def on_leftovers(caller: Caller, command: cmd.ListLeftovers) -> list[Leftover]:
    found = await (await _reaper(caller)).leftovers(command.usage)
    caller.supervisor.monitor.orphans = sum(leftover.status == "orphan" for leftover in found)
    return found


async def on_inspect(caller: Caller, command: cmd.InspectLeftover) -> str:
    return await (await _reaper(caller)).inspect(command.id)


async def on_reap(caller: Caller, command: cmd.Reap) -> list[Leftover]:
    return await (await _reaper(caller)).act(command.ids, command.action)


async def on_prune(caller: Caller, command: cmd.Prune) -> cmd.PrunePlan:
    bounds = (command.older_than, command.max_size, command.only, command.select)
    if all(bound is None for bound in bounds) or command.select == cmd.Selection():
        raise UsageError("Say what to prune: tasks, --batch ID, --older-than 30d or --max-size 2g.")
    journal, store = caller.journal, caller.services.store
    async with caller.services.pruning:
        kept = caller.services.kept.tasks
        plan = await journal.query_in_thread(pruning.plan, store, command, time.time(), kept)
        if command.dry_run:
            return plan
        gone = await _delete(caller, plan.tasks, command)
        await _give_back_space(caller)
    return plan.model_copy(update={"tasks": gone})


async def on_mend(caller: Caller, command: cmd.Mend) -> list[Finding]:
    async with caller.services.pruning:
        sources = [Path(source) for source in command.sources]
        mender = Mender(caller.services, caller.scheduler.live)
        return await mender.mend(command.tasks, sources)


async def _delete(caller: Caller, planned: list[Task], command: cmd.Prune) -> list[Task]:
    """A few at a time, so that the tasks that run meanwhile are not held up."""
    gone: list[Task] = []
    left: list[Task] = []
    for start in range(0, len(planned), _PRUNED_AT_ONCE):
        some = planned[start : start + _PRUNED_AT_ONCE]
        try:
            gone += _delete_now(caller, some)
        except SandtowerError:
            left += some
        await asyncio.sleep(0)
    gone += await _delete_on_a_full_disk(caller, left)
    if command.audit:
        ids = tuple(task.id for task in gone)
        caller.journal.write(
            functools.partial(pruning.delete_audit, ids=ids, command=command, now=time.time())
        )
    return gone


async def _delete_on_a_full_disk(caller: Caller, left: list[Task]) -> list[Task]:
    """Deleting takes room too, so the tasks that fit go first, and make room for the others."""
    gone: list[Task] = []
    while left:
        await _give_back_space(caller)
        tried, left = left, []
        for task in tried:
            try:
                gone += _delete_now(caller, [task])
            except SandtowerError:
                left.append(task)
                if len(left) == len(tried):
                    raise
            await asyncio.sleep(0)
    return gone


def _delete_now(caller: Caller, planned: list[Task]) -> list[Task]:
    # One may have been resumed since the plan was made, and may even have ended again.
    live, kept = caller.ledger.live, caller.services.kept
    ended = [task for task in planned if task.id not in live and not kept.get(task.id)]
    ids = tuple(task.id for task in ended)
    caller.journal.write(functools.partial(pruning.delete, ids=ids))
    caller.services.broadcaster.announce(Pruned(tasks=ids))
    return ended


async def _give_back_space(caller: Caller) -> None:
    await caller.journal.flush()  # or a power cut could bring tasks back without their files
    await caller.journal.query_in_thread(pruning.collect, caller.services.store)
    await caller.journal.shrink()


async def _reaper(caller: Caller) -> Reaper:
    backend = await caller.services.link.backend_for(caller.hello)
    return Reaper(backend, caller.services.home.rescued)
