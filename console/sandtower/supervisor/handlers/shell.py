"""An operator's shell in a sandbox, carried over the client's socket."""

import contextlib

from sandtower.core.errors import SandboxLost
from sandtower.core.racing import Background, first_of
from sandtower.core.readings import TerminalSize
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.protocol.streams import ByteStream, Lane
from sandtower.sandbox.api import Shell
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.task.lease import SandboxLease

_KILLED = 137


async def on_shell(caller: Caller, command: cmd.OpenShell, stream: ByteStream) -> int:
    async with contextlib.AsyncExitStack() as held:
        task = caller.ledger.find(command.task)
        live, kept = caller.scheduler.live.get(task.id), caller.services.kept.get(task.id)
        throwaway = not (live or kept)
        if live:
            shell = await live.open_shell(command.term)
        elif kept:
            shell = await kept.open_shell(command.term)
        else:
            held.enter_context(caller.services.store.holding()).keep(task.snapshot)
            lease = await held.enter_async_context(await _throwaway(caller, task))
            caller.supervisor.throwaways.add(lease)
            held.callback(caller.supervisor.throwaways.remove, lease)
            shell = await lease.open_shell(command.term)
        held.callback(shell.close)
        caller.ledger.emit(
            caller.intervention(task, "shell", "in a throwaway sandbox" if throwaway else "")
        )
        await caller.journal.flush()
        ready = cmd.ShellReady(throwaway=throwaway)
        await stream.write(ready.model_dump_json().encode(), Lane.CONTROL)

        def is_being_ended() -> bool:
            if kept:
                return caller.services.kept.ends_processes(task.id)
            return bool(live and live.ends_processes)

        async with Background() as typing:
            typing.start(_carry_input(stream, shell))
            try:
                status = await first_of(_carry_output(shell, stream), stream.hung_up())
            except SandboxLost:
                if not is_being_ended():
                    raise
                status = _KILLED
        if status == _KILLED and is_being_ended():
            ended = f"The time to rescue files from {task.label}" if kept else task.label
            raise SandboxLost(f"{ended} has ended, and its shell with it.")
        return status


async def _throwaway(caller: Caller, task: Task) -> SandboxLease:
    backend = await caller.services.link.backend_for(caller.hello)
    image = await caller.services.link.image(backend, task)
    return SandboxLease.throwaway(caller.services, backend, image, task)


async def _carry_input(stream: ByteStream, shell: Shell) -> None:
    while piece := await stream.read():
        if piece.lane == Lane.CONTROL:
            await shell.resize(TerminalSize.model_validate_json(piece.data))
        elif piece.data:
            await shell.write(piece.data)
        else:
            await shell.end_input()


async def _carry_output(shell: Shell, stream: ByteStream) -> int:
    while outputs := await shell.read():
        for data, is_error in outputs:
            await stream.write(data, Lane.ERRORS if is_error else Lane.DATA)
    return await shell.exit_status()
