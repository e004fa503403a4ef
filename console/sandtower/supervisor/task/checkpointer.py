"""Committing a task's turns: its messages and its files, together or not at all."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace

from sandtower.core import events as ev
from sandtower.core.errors import EngineUnavailable, SandboxLost, SandtowerError
from sandtower.core.racing import drop_error
from sandtower.models.memory import Memory
from sandtower.models.messages import Message
from sandtower.supervisor.journal import checkpoints
from sandtower.supervisor.journal.checkpoints import Checkpoint
from sandtower.supervisor.task.context import Context
from sandtower.supervisor.task.lease import Lease


class Checkpointer:
    def __init__(self, context: Context, lease: Lease) -> None:
        self._context = context
        self._lease = lease
        stored = checkpoints.load(context.services.journal.db, context.id)
        self.resumed = stored is not None
        self.committed = stored or Checkpoint(0, context.task.inputs)
        self.latest = self.committed  # its files may still be on their way
        self._held = False
        self._saving: asyncio.Task[None] | None = None
        self._warned: set[str] = set()

    async def finish_turn(self, messages: Sequence[Message], heard: int, memory: Memory) -> None:
        """Starts the snapshot, which goes on beside the next model call."""
        await self.settled()
        self.latest = Checkpoint(self.latest.turn + 1, "", tuple(messages), heard, memory=memory)
        # A turn that ends on an agent's words may be the answer, which is committed with it.
        self._held = True
        if messages[-1].role != "agent":
            self.start()

    def start(self) -> None:
        if self._held:
            self._held = False
            self._saving = asyncio.create_task(self._save(self.latest))
            self._saving.add_done_callback(drop_error)

    async def settled(self) -> None:
        self.start()
        if self._saving:
            await asyncio.shield(self._saving)

    async def save_now(self, answer: str | None = None) -> None:
        """Commit the latest turn with the files as they are, and its answer if it has one."""
        if not self._held:
            await self.settled()
        self.latest, self._held = replace(self.latest, answer=answer), True
        await self.settled()

    async def save_what_is_left(self) -> None:
        """At a kill or a failure. The last finished turn keeps its own files, for forks."""
        with contextlib.suppress(SandtowerError):
            await self.settled()
            if self._lease.touched:
                await self.save_now(self.committed.answer)

    async def _save(self, checkpoint: Checkpoint) -> None:
        context = self._context
        with context.services.store.holding() as store:
            lease, snapshot, warnings = self._lease, self.committed.snapshot, list[str]()
            at_rest = False
            try:
                if lease.touched:
                    quiet = await (await lease.ready()).quiet()
                    if not (quiet.empty and store.is_empty(snapshot)):
                        stored = await lease.snapshot(store)
                        snapshot, warnings = stored.snapshot, list(stored.warnings)
                    at_rest = quiet.still
            except (SandboxLost, EngineUnavailable):
                raise
            except SandtowerError as error:
                if error.code in ("journal", "host_disk"):
                    raise context.services.journal.failed("the disk is full") from error
                warnings = [f"The files of this turn were not saved. {error}"]
            checkpoint = replace(checkpoint, snapshot=snapshot)
            context.emit(
                *(ev.Noted(text=w, level="warning") for w in warnings if w not in self._warned),
                ev.Checkpointed(
                    turn=checkpoint.turn,
                    snapshot=snapshot,
                    worked=context.activity.work.elapsed,
                    peaks=context.record.peaks,
                ),
                also=lambda db: checkpoints.save(
                    db, context.id, checkpoint, self.committed.messages
                ),
            )
            self._warned.update(warnings)
            self.committed = checkpoint
            if at_rest and not lease.visited:
                lease.touched = False
