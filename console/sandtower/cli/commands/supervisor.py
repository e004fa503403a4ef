"""The supervisor itself. `status` and `shutdown` start none, and work with any version of it."""

import contextlib
import time
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import ValidationError

from sandtower import __version__
from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.table import show_fields
from sandtower.client.connection import Disconnected
from sandtower.client.launch import NotRunning
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.pacing import PaceReading
from sandtower.core.text import one_line
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Status

SlotCount = Annotated[int | None, Parameter(name="N", help="Leave it out to see them.")]


async def status(*, call: Invocation = PLAIN) -> None:
    """Say whether the supervisor runs, and how busy it is."""
    facts: dict[str, Any] = {"running": False, "pid": None, "version": __version__, "slots": None}
    found = None
    try:
        async with await call.connect(start=False, any_version=True) as connection:
            facts |= {"running": True, **connection.supervisor.model_dump()}
            # Another version may not know the command, or may answer in another shape.
            with contextlib.suppress(SandtowerError, ValidationError):
                found = await connection.call(cmd.GetStatus())
    except NotRunning:
        from sandtower.settings.config import load_config

        with contextlib.suppress(SandtowerError):
            facts["slots"] = load_config(call.home).slots
    if facts["version"] != __version__:
        upgrade = "`sandtower shutdown --drain`, then `sandtower resume --all`"
        output.warn([f"This command is version {__version__}. To switch, run {upgrade}."])
    if call.json:
        details = found.public() if found else {}
        output.show_json({**facts, **details, "home": str(call.home.data)})
        return
    running = f"running, pid {facts['pid']}" if facts["running"] else "not running"
    basics = {"supervisor": running, "version": facts["version"], "home": str(call.home.data)}
    show_fields((basics | (_details(found) if found else {})).items())


def _details(found: Status) -> dict[str, str | None]:
    backend = None
    if found.backend:
        backend = f"{found.backend_name.capitalize()} {found.backend.version}".strip()
        if namespace := found.backend.details.get("namespace"):
            backend += f", namespace {namespace}"
    return {
        "slots": _slots(found),
        "models": "\n".join(map(_pace, found.endpoints)),
        "engine": found.backend_error or backend,
        "host": None if found.backend and found.backend.cpus is None else _host(found),
        "pending": "\n".join(group.describe() for group in found.holdups),
        "journal": found.journal_error,
        "orphans": f"{found.orphans}; `sandtower reap` lists them" if found.orphans else None,
        "doing": "draining" if found.draining else found.activity,
    }


def _host(found: Status) -> str:
    facts = [found.host.describe() if found.host else "no sandbox reports its load"]
    if found.host and found.host.saturated:
        facts.append("saturated")
    if found.held_back:
        facts.append("new tasks are held back")
    return "; ".join(facts)


def _pace(pace: PaceReading) -> str:
    facts = one_line(pace.describe(time.time()), 400)
    return f"{facts}\n  {one_line(pace.trouble, 400)}" if pace.trouble else facts


def _slots(found: Status) -> str:
    return f"{found.busy} of {found.slots} in use, {found.queued} queued"


async def slots(count: SlotCount = None, /, *, call: Invocation = PLAIN) -> None:
    """Set how many tasks may run at once. Lowering it stops nothing that runs."""
    found = await call.send(cmd.GetStatus() if count is None else cmd.SetSlots(slots=count))
    call.show({"running": True, **found.public()}, f"Slots: {_slots(found)}.")


async def shutdown(*, drain: bool = False, force: bool = False, call: Invocation = PLAIN) -> None:
    """Stop the supervisor, and wait until it has gone. Refuses while tasks are live.

    Args:
        drain: Stop live tasks at their next checkpoint. `sandtower resume --all` continues them.
        force: Stop live tasks now. They lose the turn in progress, and can be resumed too.
    """
    call.require_writable()
    if drain and force:
        raise UsageError("--drain waits for checkpoints and --force does not. Give one of them.")
    command = cmd.Shutdown(mode="idle")
    if drain or force:
        command = cmd.Shutdown(mode="drain" if drain else "force")
    pid = None
    with contextlib.suppress(NotRunning, Disconnected):
        async with await call.connect(start=False, any_version=True) as connection:
            pid = connection.supervisor.pid
            await connection.call(command)
            if drain:
                output.note("Waiting for live tasks to reach a checkpoint.")
            await connection.closed()
    done = "The supervisor has stopped." if pid else "No supervisor is running."
    call.show({"running": False, "stopped": pid}, done)
