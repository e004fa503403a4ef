"""What a task did to its files, and the diff of one of them."""

import asyncio
from typing import TYPE_CHECKING

from sandtower.core.changes import FileChange
from sandtower.core.state import Task
from sandtower.ui.draw.patch import PatchListing
from sandtower.ui.state.link import SupervisorLink
from sandtower.ui.state.loader import HoldingLoader, Loader

if TYPE_CHECKING:
    from sandtower.client.changes import TaskChanges


async def open_changes(
    link: SupervisorLink,
    task: Task,
    turn: int | None = None,
    *,
    ignored: bool = False,
    whole_workspace: bool = False,
) -> "TaskChanges":
    # The code that compares and merges is imported here, so that the console starts without it.
    from sandtower.client.changes import TaskChanges

    return await TaskChanges.open(
        link.connection, task, turn, ignored=ignored, whole_workspace=whole_workspace
    )


class PatchLoader(Loader[tuple["TaskChanges", str], PatchListing]):
    """The diff of the file at a path."""

    async def fetch(self, subject: tuple["TaskChanges", str]) -> PatchListing:
        changes, path = subject
        return await asyncio.to_thread(PatchListing.of, await changes.patch(path))


class ChangesLoader(HoldingLoader[tuple[str, int | None], "TaskChanges"]):
    """The changes of a task against its inputs, or those that one `turn` made."""

    def __init__(self, link: SupervisorLink) -> None:
        super().__init__(link)
        self.task: Task | None = None
        self.turn: int | None = None
        self.patch = PatchLoader(link)

    async def fetch(self, subject: tuple[str, int | None]) -> "TaskChanges":
        assert self.task
        return await open_changes(self.link, self.task, turn=subject[1])

    def follow(self, task: Task | None) -> None:
        """Load again when the task has new files. Another task is first shown whole."""
        before, self.task = self.task, task
        if task is None or before is None or task.id != before.id:
            self.turn = None
            self.patch.select(None)
        elif task.snapshot != before.snapshot and self.turn is None:
            self.stop()
        self.select((task.id, self.turn) if task else None)

    def step(self, step: int) -> None:
        """Go round the whole and the single turns."""
        if self.task:
            self.turn = ((self.turn or 0) + step) % (self.task.turns + 1) or None

    def show(self, file: FileChange | None) -> None:
        """Load this file's diff, unless it has none in lines."""
        if self.value and file and not file.binary:
            self.patch.select((self.value, file.path))
        else:
            self.patch.select(None)
