"""Gathering what diagnosis needs to know of a task."""

import asyncio
import contextlib
import time

from sandtower.core.errors import SandtowerError
from sandtower.core.verdicts import Observation
from sandtower.supervisor.task.run import Run

_TAIL = 4096
_TWO_SAMPLES = 3.0  # seconds to wait for them


def glance(run: Run) -> Observation:
    """What is known without asking the sandbox."""
    context = run.context
    activity, record = context.activity, context.record
    return Observation.model_construct(
        task=context.task,
        now=time.time(),
        requests=tuple(context.services.approvals.pending(context.id)),
        samples=tuple(record.samples),
        blocks=tuple(record.blocks),
        block_started=record.block_started,
        running=record.running,
        output=activity.text[-_TAIL:] if record.running else "",
        elapsed=activity.step.elapsed,
        silent=activity.quiet.elapsed,
        retry=record.retry,
        paced=activity.paced,
        sandbox_fault=record.sandbox_fault,
    )


async def examine(run: Run) -> Observation:
    """Also the processes and stacks of a running block."""
    found: dict[str, object] = {}
    record, started = run.context.record, run.context.record.block_started or 0.0

    def running() -> bool:
        return record.running is not None and not run.context.activity.paused

    # A block that has only just begun is not yet in the figures.
    while running() and time.time() < started + _TWO_SAMPLES:
        if sum(sample.at > started for sample in record.samples) >= 2:
            break
        await asyncio.sleep(0.1)
    if (sandbox := run.sandbox) and running():
        with contextlib.suppress(SandtowerError, TimeoutError):
            async with asyncio.timeout(10):
                found["processes"] = tuple(await sandbox.processes())
                found["stacks"] = tuple(await sandbox.stacks())
    same_block = running() and record.block_started == started
    return glance(run).model_copy(update=found if same_block else {})
