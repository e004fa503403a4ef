"""Commands about the supervisor itself, and attaching to it."""

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import END_STATES
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText, Status
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.journal import tasks

_RECENT = 100  # ended tasks that a console starts with


async def on_status(session: Session, command: cmd.GetStatus) -> Status:
    return session.supervisor.status()


async def on_slots(session: Session, command: cmd.SetSlots) -> Status:
    if command.slots < 1:
        raise UsageError("There must be at least one slot.")
    session.scheduler.slots = command.slots
    session.scheduler.fill()
    return session.supervisor.status()


async def on_shutdown(session: Session, command: cmd.Shutdown) -> None:
    if command.mode == "idle" and (live := len(session.ledger.live)):
        raise SandtowerError(
            f"The supervisor has {plural(live, 'live task')}. Use --drain to stop at checkpoints, "
            "or --force to stop now. Either way, tasks can be resumed.",
            "busy",
        )
    session.supervisor.leave(force=command.mode != "drain")


async def on_attach(session: Session, command: cmd.Attach) -> cmd.Overview:
    # Nothing here awaits, so no event falls between the overview and the first push.
    ledger = session.ledger
    if command.tasks is None:
        recent = tasks.select(ledger.journal.db, cmd.Selection(states=END_STATES), limit=_RECENT)
        shown = sorted([*recent, *ledger.live.values()], key=lambda task: task.number)
    else:
        shown = [ledger.find(task) for task in command.tasks]
    ids = frozenset(task.id for task in shown)
    session.listener.tasks = None if command.tasks is None else ids
    requests = [request for request in session.services.approvals.pending() if request.task in ids]
    return cmd.Overview(status=session.supervisor.status(), tasks=shown, requests=requests)


async def on_watch(session: Session, command: cmd.Watch) -> list[LiveText]:
    for task in command.tasks:
        session.services.hub.flush(task)  # the reply holds it, so it must not be pushed later
    session.listener.watched = frozenset(command.tasks)
    runs = (session.scheduler.runs.get(task) for task in command.tasks)
    return [run.context.activity.live_text() for run in runs if run and run.context.activity.text]
