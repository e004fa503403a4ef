"""Commands that read tasks."""

import asyncio
import time

from sandtower.core.batch_summary import BatchSummary
from sandtower.core.batches import summarise_batch
from sandtower.core.blocks import Block
from sandtower.core.diagnosis import diagnose
from sandtower.core.events import Event
from sandtower.core.readings import Process, Sample
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.core.verdicts import Diagnosis, Observation
from sandtower.protocol import commands as cmd
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import events, samples, tasks

_ALL = -1


async def on_list(caller: Caller, command: cmd.ListTasks) -> list[Task]:
    return await caller.journal.query_in_thread(
        tasks.select,
        command.select,
        search=command.search,
        before=command.before,
        limit=command.limit,
        whole=command.whole,
    )


async def on_batches(caller: Caller, command: cmd.ListBatches) -> list[BatchSummary]:
    found = await caller.journal.query_in_thread(tasks.batches, command.limit)
    return await asyncio.to_thread(lambda: [summarise_batch(one, time.time()) for one in found])


async def on_batch(caller: Caller, command: cmd.GetBatch) -> BatchSummary:
    found = await caller.journal.query_in_thread(tasks.with_retries, command.batch)
    return await asyncio.to_thread(summarise_batch, found, time.time())


async def on_request(caller: Caller, command: cmd.GetRequest) -> Request | None:
    return caller.services.approvals.get(command.id)


async def on_blocks(caller: Caller, command: cmd.GetBlocks) -> dict[str, list[Block]]:
    return await caller.journal.query_in_thread(events.blocks, command.tasks)


async def on_events(caller: Caller, command: cmd.GetEvents) -> list[Event]:
    task = caller.ledger.find(command.task).id
    after, before, limit = command.after, command.before, command.limit
    page = await caller.journal.query_in_thread(events.page, task, after, before, limit)
    if before is None and (after is None or len(page) < limit):
        # A page that reaches the end must hold all that has been pushed while it was read.
        last = page[-1].seq if page else after or 0
        page += caller.journal.query_now(events.page, task, last, None, _ALL)
    return page[-limit:] if after is None else page[:limit]


async def on_log(caller: Caller, command: cmd.GetLog) -> str:
    return await asyncio.to_thread(caller.services.store.get_text, command.log)


async def on_samples(caller: Caller, command: cmd.GetSamples) -> list[Sample]:
    task = caller.ledger.find(command.task)
    if live := caller.scheduler.running.get(task.id):
        return live.samples()
    return await caller.journal.query_in_thread(samples.load, task.id)


async def on_processes(caller: Caller, command: cmd.ListProcesses) -> list[Process]:
    live = caller.scheduler.live.get(caller.ledger.find(command.task).id)
    return await live.processes() if live else []


async def on_why(caller: Caller, command: cmd.Why) -> Diagnosis:
    seen = await _observe(caller, caller.ledger.find(command.task))
    around = {"pace": caller.scheduler.pace_of(seen.task), "host": caller.scheduler.admission.host}
    diagnosis = diagnose(seen.model_copy(update=around))
    fix = diagnosis.fix and diagnosis.fix.model_copy(update={"as_of": seen.task.seq})
    return diagnosis.model_copy(update={"fix": fix})


async def _observe(caller: Caller, task: Task) -> Observation:
    scheduler = caller.scheduler
    if live := scheduler.running.get(task.id):
        seen = await live.examine()
        if not seen.task.ended:
            return seen
        task = seen.task
    obstacle = scheduler.obstacle(task) if task.state == "queued" else None
    ahead = scheduler.holdup_ahead_of(task) if obstacle == "pending" else None
    blocks = (await caller.journal.query_in_thread(events.blocks, [task.id]))[task.id]
    holdup = caller.services.link.holdups().get(task.id)  # of a shell's or a check's sandbox
    return Observation(
        holdup=ahead or holdup,
        task=task,
        now=time.time(),
        blocks=tuple(blocks[-6:]),
        obstacle=obstacle,
        slots=scheduler.slots,
        paced=task.state == "queued" and obstacle is None,
        sandbox_fault=task.error if task.error_code == "sandbox" else None,
    )
