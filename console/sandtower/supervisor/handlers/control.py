"""Commands by which an operator steps into a task."""

import contextlib
import signal

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Adjustment, Credentials
from sandtower.core.state import Task
from sandtower.core.units import format_size
from sandtower.protocol import commands as cmd
from sandtower.supervisor.handlers import starting
from sandtower.supervisor.handlers.adjusting import adjust
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.journal import tasks


async def on_kill(session: Session, command: cmd.Kill) -> cmd.Outcome:
    chosen = session.select(command.select, destructive=True)
    live = [task for task in chosen if not task.ended]
    abandoned = [task for task in chosen if task.state == "interrupted"]
    # A full disk must not keep an operator from stopping code.
    with contextlib.suppress(SandtowerError):
        session.ledger.emit(
            *(session.did(task, "kill") for task in live + abandoned),
            *(event for task in abandoned for event in session.ledger.ending(task, "killed")),
        )
    await session.scheduler.end(live, "killed")
    past = [task for task in chosen if task.ended and task.state != "interrupted"]
    return _outcome(session, command.select, live + abandoned, past)


async def on_pause(session: Session, command: cmd.Pause) -> cmd.Outcome:
    return await _set_paused(session, command.select, True)


async def on_unpause(session: Session, command: cmd.Unpause) -> cmd.Outcome:
    return await _set_paused(session, command.select, False)


async def on_interrupt(session: Session, command: cmd.Interrupt) -> Task:
    namesakes = sum(task.name == command.task for task in session.ledger.live.values())
    task = session.ledger.find(command.task, destructive=namesakes > 1)
    if not _interrupt(session, task):
        raise SandtowerError(f"{task.label} is {task.state}, with nothing to interrupt.")
    return session.ledger.task(task.id)


async def on_say(session: Session, command: cmd.Say) -> Task:
    task = session.ledger.find(command.task)
    await _say(session, task, command.text, command.credentials)
    return session.ledger.task(task.id)


async def on_adjust(session: Session, command: cmd.Adjust) -> Task:
    if command.adjust == Adjustment():
        raise UsageError("Give at least one setting to change, such as --memory 2g.")
    task = session.ledger.find(command.task)
    await adjust(session, task, command.adjust)
    return session.ledger.task(task.id)


async def on_fix(session: Session, command: cmd.ApplyFix) -> Task:
    fix, task = command.fix, session.ledger.find(command.task)
    only = cmd.Selection(tasks=(task.id,))
    if fix.adjust:
        await adjust(session, task, fix.adjust)
    if fix.say:
        await _say(session, task, fix.say, command.credentials)
    task = session.ledger.task(task.id)
    match fix.action:
        case "interrupt":
            _interrupt(session, task)
        case "unpause":
            await _set_paused(session, only, False)
        case "add_slot":
            session.ledger.emit(session.did(task, "slots", str(session.scheduler.slots + 1)))
            session.scheduler.slots += 1
            session.scheduler.fill()
        case "resume" if task.ended:
            resume = cmd.Resume(select=only, credentials=command.credentials or Credentials())
            if problems := (await starting.on_resume(session, resume)).problems:
                raise SandtowerError(problems[0])
    return session.ledger.task(task.id)


async def on_signal(session: Session, command: cmd.Signal) -> None:
    task = session.ledger.find(command.task, destructive=True)
    name = command.signal.upper().removeprefix("SIG")
    if f"SIG{name}" not in signal.Signals.__members__:
        raise UsageError(f"{command.signal!r} is not a signal. Give a name such as TERM or KILL.")
    await session.sandbox_of(task).signal(command.pid, name)
    session.ledger.emit(session.did(task, "signal", f"{name} to process {command.pid}"))


def _interrupt(session: Session, task: Task) -> bool:
    run = session.run_of(task)
    if run is None or run.attempt is None or task.state == "paused":
        return False
    if run.context.record.running and run.sandbox:
        session.ledger.emit(session.did(task, "interrupt", "the running block"))
        run.sandbox.interrupt()
    elif task.state in ("thinking", "running"):
        what = "the model call" if task.state == "thinking" else task.detail
        session.ledger.emit(session.did(task, "interrupt", what))
        run.attempt.host.interrupt()
    else:
        return False
    return True


async def _say(session: Session, task: Task, text: str, credentials: Credentials | None) -> None:
    if not text.strip():
        raise UsageError("The message is empty.")
    if len(text.encode()) > (limit := task.spec.limits.prompt):
        raise UsageError(f"The message is over {format_size(limit)}, the limit of limits.prompt.")
    if (run := session.scheduler.runs.get(task.id)) and run.closing:
        await run.ended()
    credentials = credentials or Credentials()
    if session.ledger.task(task.id).ended:
        await starting.admit(session, [task.spec], credentials)
    task, said = session.ledger.task(task.id), session.did(task, "say", text)
    if task.ended:
        spent = tasks.batch_cost(session.services.journal.db, task.batch)
        session.ledger.emit(*starting.revival(task, Adjustment(), said, spent))
        session.scheduler.enqueue([task], credentials)
    else:
        session.ledger.emit(said)
        if run := session.run_of(task):
            run.context.activity.news.set()


async def _set_paused(session: Session, selection: cmd.Selection, paused: bool) -> cmd.Outcome:
    done, passed = list[Task](), list[Task]()
    for task in session.select(selection):
        run = session.scheduler.runs.get(task.id)
        needless = task.ended or (run and run.closing) or (task.state == "paused") == paused
        (passed if needless else done).append(task)
    session.ledger.emit(*(session.did(task, "pause" if paused else "unpause") for task in done))
    await session.scheduler.set_paused(done, paused)
    return _outcome(session, selection, done, passed)


def _outcome(
    session: Session, selection: cmd.Selection, done: list[Task], passed: list[Task]
) -> cmd.Outcome:
    """Only a task that was asked for by name is worth a complaint."""
    return cmd.Outcome(
        tasks=[session.ledger.task(task.id) for task in done],
        problems=[f"{task.label} is {task.state}." for task in passed if selection.tasks],
    )
