"""Preparing a sandbox for an operator's shell, which the client then opens itself."""

import asyncio

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.supervisor.handlers.session import Session
from sandtower.supervisor.task.lease import Lease

_throwaways: set[asyncio.Task[None]] = set()


async def on_shell(session: Session, command: cmd.OpenShell) -> cmd.ShellTarget:
    engine = await session.services.link.engine_for(session.hello)
    task = session.ledger.find(command.task)
    run = session.run_of(task)
    if task.ended:
        lease = await _throwaway(session, engine, task)
    elif run and run.attempt and task.state != "paused":
        lease = run.attempt.lease
    else:
        raise SandtowerError(f"{task.label} is {task.state}, so a shell could not run in it.")
    sandbox = await lease.ready()
    lease.touched = lease.visited = True
    session.ledger.emit(session.did(task, "shell", "in a throwaway sandbox" if task.ended else ""))
    return cmd.ShellTarget(
        engine=engine.address,
        container=sandbox.name,
        environment=sandbox.environment,
        throwaway=task.ended,
    )


async def _throwaway(session: Session, engine: Engine, task: Task) -> Lease:
    image = await session.services.link.image(engine, task.spec.sandbox.image)
    # Nothing done in it may last, so no mount is writable.
    mounts = tuple(m.model_copy(update={"writable": False}) for m in task.spec.sandbox.mounts)
    sandbox = task.spec.sandbox.model_copy(update={"mounts": mounts})
    task = task.model_copy(update={"spec": task.spec.model_copy(update={"sandbox": sandbox})})
    lease = Lease(session.services, engine, image, task, Credentials())

    async def close_with_session() -> None:
        await session.gone.wait()
        await lease.close()

    closing = asyncio.create_task(close_with_session())
    _throwaways.add(closing)
    closing.add_done_callback(_throwaways.discard)
    return lease
