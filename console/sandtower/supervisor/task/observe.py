"""Gathering what diagnosis needs to know of a task."""

import asyncio
import contextlib
import time

from sandtower.core.errors import SandtowerError
from sandtower.core.verdicts import Observation
from sandtower.sandbox.live import Sandbox
from sandtower.supervisor.task.context import TaskContext

_TAIL = 4096
_TWO_SAMPLES = 3.0  # seconds to wait for them


def glance(context: TaskContext) -> Observation:
    """What is known without asking the sandbox."""
    activity, recent = context.activity, context.recent
    running = None if recent.tool else recent.running  # a block that waits for a tool is not stuck
    return Observation(
        task=context.task,
        now=time.time(),
        requests=tuple(context.services.approvals.pending(context.id)),
        samples=tuple(recent.samples),
        blocks=tuple(recent.blocks),
        block_limits=recent.block_limits,
        block_started=recent.block_started,
        running=running,
        output=activity.text[-_TAIL:] if running else "",
        elapsed=activity.step.elapsed,
        silent=activity.quiet.elapsed,
        waited=activity.step.waited,
        starved=recent.starved and bool(recent.samples),
        awaits_sandbox=activity.awaits_sandbox,
        holdup=activity.holdup,
        tool=recent.tool,
        retry=recent.retry,
        paced=activity.paced,
        not_public=frozenset(recent.not_public),
        sandbox_fault=recent.sandbox_fault,
    )


async def examine(context: TaskContext, sandbox: Sandbox | None) -> Observation:
    """Also the processes and stacks of a running block."""
    found: dict[str, object] = {}
    recent, started = context.recent, context.recent.block_started or 0.0

    def running() -> bool:
        return recent.running is not None and not context.activity.paused

    # A block that has only just begun is not yet in the figures.
    while running() and time.time() < started + _TWO_SAMPLES:
        if sum(sample.at > started for sample in recent.samples) >= 2:
            break
        await asyncio.sleep(0.1)
    if sandbox and running():
        with contextlib.suppress(SandtowerError, TimeoutError):
            async with asyncio.timeout(10):
                found["processes"] = tuple(await sandbox.processes())
                found["stacks"] = tuple(await sandbox.stacks())
    same_block = running() and recent.block_started == started
    return glance(context).model_copy(update=found if same_block else {})
