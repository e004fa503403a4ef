"""Committing a task's turns: its messages and its files, together or not at all."""

import asyncio
import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from sandtower.core import events as ev
from sandtower.core.errors import BackendUnavailable, SandboxLost, SandtowerError
from sandtower.core.racing import Background
from sandtower.models.memory import Memory
from sandtower.models.messages import Message
from sandtower.supervisor.journal import checkpoints
from sandtower.supervisor.journal.checkpoints import Checkpoint
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.lease import CapturedFiles, SandboxLease
from sandtower.workspace.store import Store, Stored


class Checkpointer:
    """Saves one attempt's turns. `stored` is the checkpoint that the attempt begins from."""

    def __init__(
        self,
        context: TaskContext,
        lease: SandboxLease,
        stored: Checkpoint | None,
        background: Background,
    ) -> None:
        self.committed = stored or Checkpoint(0, context.task.inputs)
        self.latest = self.committed  # its files may still be on their way
        self._context = context
        self._lease = lease
        self._background = background
        self._unsaved = False  # whether `latest` has yet to be started on
        self._saving: asyncio.Task[None] | None = None
        self._warned: set[str] = set()

    async def finish_turn(self, messages: Sequence[Message], heard: int, memory: Memory) -> None:
        """Starts the snapshot, which goes on beside the next model call."""
        await self.settled()
        self.latest = Checkpoint(self.latest.turn + 1, "", tuple(messages), heard, memory=memory)
        # A turn that ends on an agent's words may be the answer, which is committed with it.
        self._unsaved = True
        if messages[-1].role != "agent":
            self.start()

    def start(self) -> None:
        if self._unsaved:
            self._unsaved = False
            self._saving = self._background.start(self._save(self.latest))

    async def settled(self) -> None:
        self.start()
        if self._saving:
            await asyncio.shield(self._saving)

    async def save_now(self, answer: str | None = None) -> None:
        """Commit the latest turn with the files as they are, and its answer if it has one."""
        if not self._unsaved:
            await self.settled()
        self.latest, self._unsaved = replace(self.latest, answer=answer), True
        await self.settled()

    async def save_what_is_left(self) -> None:
        """At a kill or a failure. The last finished turn keeps its own files, for forks."""
        with contextlib.suppress(SandtowerError):
            await self.settled()
            if self._lease.files_may_differ:
                await self.save_now(self.committed.answer)

    async def _save(self, checkpoint: Checkpoint) -> None:
        context = self._context
        with context.services.store.holding() as store:
            files = await self._capture(store)
            checkpoint = replace(checkpoint, snapshot=files.stored.snapshot)
            warnings = [text for text in files.stored.warnings if text not in self._warned]
            context.emit(
                *(ev.Noted(text=text, level="warning") for text in warnings),
                ev.Checkpointed(
                    turn=checkpoint.turn,
                    snapshot=checkpoint.snapshot,
                    worked=context.activity.work.elapsed,
                    peaks=context.recent.peaks,
                ),
                also=functools.partial(
                    checkpoints.save,
                    task=context.id,
                    checkpoint=checkpoint,
                    previous=self.committed.messages,
                ),
            )
        self._warned.update(warnings)
        self.committed = checkpoint
        self._lease.note_saved(files)
        await context.services.journal.flush()

    async def _capture(self, store: Store) -> CapturedFiles:
        """Files that cannot be read cost the turn its files, but not the task its life."""
        try:
            return await self._lease.capture(store, self.committed.snapshot)
        except (SandboxLost, BackendUnavailable):
            raise
        except SandtowerError as error:
            if error.code in ("journal", "host_disk"):
                raise self._context.services.journal.failed("the disk is full") from error
            warning = f"The files of this turn were not saved. {error}"
            return CapturedFiles(Stored(self.committed.snapshot, [warning]), at_rest=False)
