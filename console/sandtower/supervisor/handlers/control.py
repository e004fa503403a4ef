"""Commands by which an operator steps into a task."""

import asyncio
import contextlib

from sandtower.core import outside
from sandtower.core.errors import BackendUnavailable, SandtowerError, UsageError
from sandtower.core.signals import signal_name
from sandtower.core.spec import Adjustment, Credentials, SandboxSpec
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.settings.adjust import adjusted
from sandtower.settings.table import OUTSIDE_KEYS
from sandtower.supervisor.errors import no_sandbox
from sandtower.supervisor.handlers import starting
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import events, tasks
from sandtower.supervisor.task.changes import change_events
from sandtower.supervisor.task.live import LiveTask


async def on_kill(caller: Caller, command: cmd.Kill) -> cmd.Outcome:
    chosen = await caller.select(command.select, destructive=True)
    live = [task for task in chosen if not task.ended]
    abandoned = [task for task in chosen if task.state == "interrupted"]
    past = [task for task in chosen if task.ended and task.state != "interrupted"]
    refusals = []
    try:
        caller.ledger.emit(
            *(caller.intervention(task, "kill") for task in live + abandoned),
            *(event for task in abandoned for event in caller.ledger.ending(task, "killed")),
        )
    except SandtowerError as error:  # a full disk must not keep an operator from stopping code
        refusals, abandoned = [f"{task.label}: {error}" for task in abandoned], []
    await caller.scheduler.end(live, "killed")
    return _outcome(caller, command.select, live + abandoned, past, refusals)


async def on_discard(caller: Caller, command: cmd.Discard) -> Task:
    task = caller.ledger.find(command.task, destructive=True)
    if not (task.ended and caller.services.kept.get(task.id)):
        raise SandtowerError(f"{task.label} is {task.state}, and no sandbox is kept for it.")
    with contextlib.suppress(SandtowerError):  # a full disk is what this may be for
        caller.ledger.emit(caller.intervention(task, "discard"))
    await caller.services.kept.discard(task.id)
    return caller.ledger.task(task.id)


async def on_pause(caller: Caller, command: cmd.Pause) -> cmd.Outcome:
    return await _set_paused(caller, command.select, True)


async def on_unpause(caller: Caller, command: cmd.Unpause) -> cmd.Outcome:
    return await _set_paused(caller, command.select, False)


async def on_interrupt(caller: Caller, command: cmd.Interrupt) -> Task:
    namesakes = sum(task.name == command.task for task in caller.ledger.live.values())
    task = caller.ledger.find(command.task, destructive=namesakes > 1)
    live = caller.scheduler.live.get(task.id)
    if not (live and live.interrupt(caller.hello.by)):
        raise SandtowerError(f"{task.label} is {task.state}, with nothing to interrupt.")
    return caller.ledger.task(task.id)


async def on_say(caller: Caller, command: cmd.Say) -> Task:
    task = await _after_closing(caller, command.task)
    await _say(caller, task, command.text, command.credentials)
    return caller.ledger.task(task.id)


async def on_adjust(caller: Caller, command: cmd.Adjust) -> Task:
    if command.adjust == Adjustment():
        raise UsageError("Give at least one setting to change, such as --memory 2g.")
    task = caller.ledger.find(command.task)
    await _adjust(caller, task, command.adjust)
    return caller.ledger.task(task.id)


async def on_fix(caller: Caller, command: cmd.ApplyFix) -> Task:
    fix, task = command.fix, await _after_closing(caller, command.task)

    def since() -> set[str]:
        as_of = task.seq if fix.as_of is None else fix.as_of
        return caller.journal.query_now(events.types_since, task.id, as_of)

    if fix.is_stale(since()):
        raise SandtowerError(
            f"{task.label} has moved on since that remedy was offered, and is {task.state} now. "
            "Nothing was changed. Ask why again.",
            "stale",
        )
    if fix.adjust:
        await _adjust(caller, task, fix.adjust)
    if fix.say:
        await _say(caller, await _after_closing(caller, task.id), fix.say, command.credentials)
    now, only = caller.ledger.task(task.id), cmd.Selection(tasks=(task.id,))
    problems = []
    match fix.action:
        case "interrupt" if live := caller.scheduler.live.get(task.id):
            # A block that began after the diagnosis is not the one that it was about.
            if not (now.state == "running" and "block_started" in since()):
                live.interrupt(caller.hello.by)
        case "unpause":
            problems = (await _set_paused(caller, only, False)).problems
        case "add_slot":
            caller.ledger.emit(caller.intervention(task, "slots", str(caller.scheduler.slots + 1)))
            caller.scheduler.set_slots(caller.scheduler.slots + 1)
        case "resume" if now.ended:
            resume = cmd.Resume(
                select=only, credentials=required_credentials(now, command.credentials)
            )
            problems = (await starting.on_resume(caller, resume)).problems
    if problems:
        raise SandtowerError(problems[0])
    return caller.ledger.task(task.id)


async def on_signal(caller: Caller, command: cmd.Signal) -> None:
    task = caller.ledger.find(command.task, destructive=True)
    name = signal_name(command.signal)
    if (live := caller.scheduler.live.get(task.id)) is None:
        raise no_sandbox(task)
    await live.signal(command.pid, name)
    caller.ledger.emit(caller.intervention(task, "signal", f"{name} to process {command.pid}"))


async def _after_closing(caller: Caller, reference: str) -> Task:
    """The task, after waiting for its end if it is on its way there."""
    task = caller.ledger.find(reference)
    while (live := caller.scheduler.live.get(task.id)) and live.closing:
        await live.ended()
    return caller.ledger.task(task.id)


def required_credentials(task: Task, credentials: Credentials | None) -> Credentials:
    if credentials is None:
        raise SandtowerError(
            f"{task.label} has ended, and starting it again takes its key and its variables, "
            "which did not come along. Nothing was started. Try again."
        )
    return credentials


async def _adjust(caller: Caller, task: Task, change: Adjustment) -> None:
    if unfit := sorted(change.model_dump(exclude_none=True).keys() - OUTSIDE_KEYS):
        outside.require_team(task, f"take the setting {unfit[0]}")
    if not task.ended and (change.model or change.base_url):
        raise UsageError("A live task keeps its model. Fork it to try another.")
    spec = adjusted(task.spec, change)
    if spec.sandbox != task.spec.sandbox:
        await _validate(caller, spec.sandbox)
    if change.cost_budget and not task.cost_counted:
        live = caller.scheduler.live.get(task.id)
        await starting.require_prices([spec], live.credentials if live else Credentials())
    if live := caller.scheduler.live.get(task.id):
        await live.adjust(change, caller.hello.by)
    else:
        caller.ledger.emit(*change_events(caller.ledger.task(task.id), change, caller.hello.by))
    await caller.services.approvals.reconsider({task.id})


async def _validate(caller: Caller, spec: SandboxSpec) -> None:
    link = caller.services.link
    with contextlib.suppress(BackendUnavailable):  # the task's next start asks it again
        (link.backend or await link.reach()).validate(spec)


async def _say(caller: Caller, task: Task, text: str, credentials: Credentials | None) -> None:
    """`task` must not be closing."""
    outside.require_listener(task)
    starting.check_message(text, task.spec)
    if task.ended:
        await starting.admit(caller, [task.spec], required_credentials(task, credentials))
        task = await _after_closing(caller, task.id)  # somebody else may have revived it meanwhile
    if task.ended:
        said = caller.intervention(task, "say", text)
        spent = caller.journal.query_now(tasks.batch_cost, task.batch)
        caller.ledger.emit(*starting.revival(task, Adjustment(), spent), said)
        caller.scheduler.enqueue([task], required_credentials(task, credentials))
    else:
        caller.scheduler.live[task.id].say(text, caller.hello.by)


async def _set_paused(caller: Caller, selection: cmd.Selection, paused: bool) -> cmd.Outcome:
    scheduler, by = caller.scheduler, caller.hello.by
    chosen = await caller.select(selection)
    # A task with a slot is always asked, since the opposite change may be under way in it.
    running = [(t, scheduler.running[t.id]) for t in chosen if t.id in scheduler.running]
    slotless = [task for task in chosen if not task.ended and task.id not in scheduler.running]
    queued = [task for task in slotless if (task.state == "paused") != paused]
    scheduler.set_queued_paused(queued, paused, by)
    done, refusals = {task.id for task in queued}, {}

    async def change(task: Task, live: LiveTask) -> None:
        try:
            if await live.set_paused(paused, by):
                done.add(task.id)
        except SandtowerError as error:
            refusals[task.id] = f"{task.label}: {error}"

    async with asyncio.TaskGroup() as group:
        for task, live in running:
            group.create_task(change(task, live))
    passed = [task for task in chosen if task.id not in done and task.id not in refusals]
    changed = [task for task in chosen if task.id in done]
    return _outcome(caller, selection, changed, passed, list(refusals.values()))


def _outcome(
    caller: Caller,
    selection: cmd.Selection,
    done: list[Task],
    passed: list[Task],
    refusals: list[str],
) -> cmd.Outcome:
    """A task that was passed over is worth a complaint only if it was asked for by name."""
    named = [caller.ledger.task(task.id) for task in passed if selection.tasks]
    return cmd.Outcome(
        tasks=[caller.ledger.task(task.id) for task in done],
        problems=refusals + [f"{task.label} is {task.state}." for task in named],
    )
