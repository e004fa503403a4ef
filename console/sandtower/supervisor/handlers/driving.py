"""Commands by which an outside program starts a task and steers it."""

import asyncio
from pathlib import Path
from typing import TypeVar

from aiofiles.tempfile import NamedTemporaryFile

from sandtower.core import events as ev
from sandtower.core import outside
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.racing import first_of
from sandtower.core.state import Task
from sandtower.core.text import clip, one_line
from sandtower.core.tools import ToolResult, ToolSchema
from sandtower.models.messages import OPERATOR, SANDTOWER
from sandtower.protocol import driving
from sandtower.protocol.commands import Outcome, Submit
from sandtower.protocol.streams import ByteStream, Lane, StreamClosed
from sandtower.supervisor.handlers import starting
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.task.api import SupervisedTaskApi
from sandtower.supervisor.task.live import LiveTask
from sandtower.supervisor.task.outside import Steering
from sandtower.supervisor.task.phases import Phase
from sandtower.workspace.fitting import Capacity
from sandtower.workspace.manifest import Entry
from sandtower.workspace.store import Store
from sandtower.workspace.uploads import Upload

T = TypeVar("T")


async def on_drive(caller: Caller, command: driving.Drive) -> Outcome:
    if not command.spec.outside:
        raise UsageError("A task that is driven from outside must name its program.")
    submit = Submit(specs=[command.spec], credentials=command.credentials)
    outcome = await starting.start_batch(caller, submit, command.contents)
    caller.drive(outcome.tasks[0])
    return outcome


async def on_run(caller: Caller, command: driving.RunBlocks, stream: ByteStream) -> driving.Turn:
    most = caller.ledger.task(command.task).spec.limits.blocks
    if not 0 < len(command.blocks) <= most:
        raise UsageError(f"One call takes 1 to {most:,} blocks, the limit of limits.blocks.")

    async def take_turn(api: SupervisedTaskApi) -> driving.Turn:
        blocks = await api.run_blocks(command.blocks)
        await api.finish_turn(())
        pictures = await api.save_files()
        return driving.Turn(blocks=blocks, pictures=pictures, news=api.take_sandbox_news())

    return await _steer(caller, command, stream, take_turn)


async def on_tools(
    caller: Caller, command: driving.ListTools, stream: ByteStream
) -> list[ToolSchema]:
    async def schemas(api: SupervisedTaskApi) -> list[ToolSchema]:
        return api.tools

    return await _steer(caller, command, stream, schemas)


async def on_tool(caller: Caller, command: driving.CallTool, stream: ByteStream) -> ToolResult:
    name, arguments = command.name, command.arguments
    return await _steer(caller, command, stream, lambda api: api.call_tool(name, arguments))


async def on_ask(caller: Caller, command: driving.AskOperator, stream: ByteStream) -> str:
    agent = _speaker(command.agent)
    return await _steer(caller, command, stream, lambda api: api.ask(agent, command.question))


async def on_message(caller: Caller, command: driving.AddMessage) -> None:
    """It does not queue behind a call, since it may explain the request that waits."""
    task = caller.ledger.task(_driven(caller, command.task).id)
    said = ev.Replied.relay(_speaker(command.agent), clip(command.text, task.spec.limits.prompt))
    caller.ledger.emit(said.model_copy(update={"task": task.id, "turn": task.turns + 1}))


async def on_put(caller: Caller, command: driving.PutFiles, stream: ByteStream) -> None:
    task = caller.ledger.task(_driven(caller, command.task).id)
    upload = Upload.of(command.entries, command.remove, Capacity.of(task.spec))
    with caller.services.store.holding() as store:
        await stream.write(b"", Lane.CONTROL)
        entries = [await _receive(entry, stream, store) for entry in upload.entries]
        upload = upload._replace(entries=entries)
        act = caller.intervention(task, "put", upload.describe())
        await _steer(caller, command, stream, lambda api: api.put_files(upload, act))


async def on_sandbox(caller: Caller, command: driving.AwaitSandbox, stream: ByteStream) -> Task:
    async def once_ready(api: SupervisedTaskApi) -> Task:
        await api.await_sandbox()
        return caller.ledger.task(command.task)

    return await _steer(caller, command, stream, once_ready)


async def on_finish(caller: Caller, command: driving.FinishTask) -> Task:
    if (live := caller.let_go(command.task)) is None:
        return caller.ledger.task(command.task)
    task = caller.ledger.task(live.id)
    answer = clip(command.answer, task.spec.limits.prompt)
    is_held = task.state == "paused" or live.phase in (Phase.QUEUED, Phase.STRANDED)
    is_held = is_held or bool(live.holdup and not live.has_sandbox)
    if command.error is not None:
        text = f"{outside.program_of(task)} failed: {one_line(command.error, 400)}"
        await caller.scheduler.end([task], "failed", SandtowerError(text, outside.GONE))
    elif is_held and not task.spec.grading.is_given:  # only its grade would be worth the wait
        await caller.scheduler.end([task], "done", answer=answer)
    else:
        live.outside.finish(answer)
        await live.ended()
    return caller.ledger.task(live.id)


async def _steer(
    caller: Caller, command: driving.Steer[T], stream: ByteStream, action: Steering[T]
) -> T:
    live = _driven(caller, command.task)

    async def ended() -> T:
        await live.ended()
        raise outside.has_ended(caller.ledger.task(live.id))

    return await first_of(live.outside.call(action), ended(), stream.hung_up())


def _driven(caller: Caller, task: str) -> LiveTask:
    if live := caller.driven(task):
        return live
    if (found := caller.ledger.task(task)).ended:
        raise outside.has_ended(found)
    raise UsageError(f"{found.label} is not, or no longer, this program's to steer.")


def _speaker(name: str) -> str:
    """A program's words must not pass for the operator's or Sandtower's."""
    name = one_line(name, 60) or "program"
    return f"program ({name})" if name.casefold() in (OPERATOR, SANDTOWER) else name


async def _receive(entry: Entry, stream: ByteStream, store: Store) -> Entry:
    """A file's entry, once the stream's next bytes are stored as its content."""
    if entry.kind != "file":
        return entry
    async with NamedTemporaryFile("wb", prefix="sandtower-") as spool:
        left = entry.size
        while left > 0:
            if (piece := await stream.read()) is None:
                raise StreamClosed
            left -= await spool.write(piece.data[:left])
        await spool.flush()
        blob = await asyncio.to_thread(store.put_file, Path(str(spool.name)))
    return entry._replace(content=blob)
