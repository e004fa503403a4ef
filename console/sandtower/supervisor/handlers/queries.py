"""Commands that read tasks."""

import asyncio
import time

from sandtower.core.blocks import Block
from sandtower.core.diagnosis import diagnose
from sandtower.core.events import Event
from sandtower.core.readings import Process, Sample
from sandtower.core.state import Task
from sandtower.core.verdicts import Diagnosis, Observation
from sandtower.protocol import commands as cmd
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.journal import events, samples, tasks
from sandtower.supervisor.task.observe import examine


async def on_list(session: Session, command: cmd.ListTasks) -> list[Task]:
    return await session.services.journal.read(
        tasks.select,
        command.select,
        search=command.search,
        before=command.before,
        limit=command.limit,
    )


async def on_blocks(session: Session, command: cmd.GetBlocks) -> dict[str, list[Block]]:
    return await session.services.journal.read(events.blocks, command.tasks)


async def on_events(session: Session, command: cmd.GetEvents) -> list[Event]:
    db = session.services.journal.db
    task = tasks.resolve(db, command.task)
    return events.page(db, task, command.after, command.before, command.limit)


async def on_log(session: Session, command: cmd.GetLog) -> str:
    return await asyncio.to_thread(session.services.store.get_text, command.log)


async def on_samples(session: Session, command: cmd.GetSamples) -> list[Sample]:
    task = session.ledger.find(command.task)
    if run := session.scheduler.runs.get(task.id):
        return run.context.record.history
    return samples.load(session.services.journal.db, task.id)


async def on_processes(session: Session, command: cmd.ListProcesses) -> list[Process]:
    run = session.run_of(session.ledger.find(command.task))
    return await run.sandbox.processes() if run and run.sandbox else []


async def on_why(session: Session, command: cmd.Why) -> Diagnosis:
    task = session.ledger.find(command.task)
    scheduler = session.scheduler
    if run := scheduler.runs.get(task.id):
        seen = await examine(run)
        if not (task := seen.task).ended:
            return diagnose(seen.model_copy(update={"pace": scheduler.pace_of(task)}))
    obstacle = scheduler.obstacle(task) if task.state == "queued" else ""
    blocks = events.blocks(session.services.journal.db, [task.id])[task.id]
    return diagnose(
        Observation(
            task=task.model_copy(update={"detail": obstacle or ""}),
            now=time.time(),
            blocks=tuple(blocks[-6:]),
            pace=scheduler.pace_of(task),
            paced=obstacle is None,
            sandbox_fault=task.error if task.error_code == "sandbox" else None,
        )
    )
