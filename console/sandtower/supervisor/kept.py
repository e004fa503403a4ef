"""The sandboxes that stay for a while after their tasks have ended, for their unsaved files."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from sandtower.core import events as ev
from sandtower.core.advice import shell
from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import Background, to_the_end
from sandtower.core.state import Task
from sandtower.core.units import format_duration
from sandtower.core.ways_on import DISCARD, RESUME
from sandtower.sandbox.api import Shell
from sandtower.supervisor.ledger import Ledger
from sandtower.workspace.store import Store

MOST_KEPT = 16  # they hold no slot, but their files take memory
LOST = "Its sandbox was lost, with the files that were not saved."
_REMOVED = "Its sandbox was removed, with the files that were not saved."
_SAVED = "All of its files have been saved since."
_KEPT = "Its sandbox is kept for up to"


class Rescuable(Protocol):
    """What can still be done with the sandbox of an attempt that is over."""

    async def save_again(self) -> None:
        """Raises unless every file is saved now."""

    async def snapshot(self, store: Store) -> str: ...

    async def open_shell(self, term: str | None) -> Shell: ...


class _Kept(NamedTuple):
    attempt: Rescuable
    held: contextlib.AsyncExitStack  # closing it removes the sandbox
    in_use: asyncio.Lock


class KeptSandboxes:
    """Keeps each for a while, and then tries once more to save its files."""

    def __init__(self, ledger: Ledger, background: Background, seconds: float) -> None:
        self.closed = False  # no more are kept
        self._seconds = seconds
        self._ledger = ledger
        self._background = background
        self._kept: dict[str, _Kept] = {}

    @property
    def tasks(self) -> set[str]:
        return set(self._kept)

    def get(self, task: str) -> Rescuable | None:
        return self._kept[task].attempt if task in self._kept else None

    def keep(self, task: str, attempt: Rescuable, held: contextlib.AsyncExitStack) -> None:
        """Takes over all that is `held`, unless there is no room for it."""
        if len(self._kept) < MOST_KEPT and not self.closed:
            kept = self._kept[task] = _Kept(attempt, held.pop_all(), asyncio.Lock())
            timer = asyncio.get_running_loop().call_later(
                self._seconds, lambda: self._background.start(self._expire(task))
            )
            kept.held.callback(timer.cancel)

    def ends_processes(self, task: str) -> bool:
        """Whether whatever runs in its sandbox is being ended, for a last save or its removal."""
        return task not in self._kept or self._kept[task].in_use.locked()

    def offer(self, task: str) -> str:
        """The last sentence of the task's error, for as long as its sandbox is kept."""
        return (
            f"{_KEPT} {format_duration(self._seconds)}: {shell(task)} opens it, "
            f"{RESUME} saves it again, and {DISCARD} removes it."
        )

    async def save_and_remove(self, task: str) -> None:
        """Save its files and remove it. If they cannot be saved, this raises and it stays."""
        async with self._using(task) as kept:
            if kept:
                try:
                    await kept.attempt.save_again()
                except SandboxLost:
                    await self._remove(task, LOST)
                else:
                    await self._remove(task, _SAVED)

    async def discard(self, task: str) -> None:
        async with self._using(task) as kept:
            if kept:
                await self._remove(task, _REMOVED)

    async def expire_all(self) -> None:
        await asyncio.gather(*map(self._expire, self.tasks))

    async def _expire(self, task: str) -> None:
        try:
            await self.save_and_remove(task)
        except SandtowerError:
            await self.discard(task)

    @contextlib.asynccontextmanager
    async def _using(self, task: str) -> AsyncIterator[_Kept | None]:
        """One at a time, so that no sandbox is removed while it is being saved."""
        kept = self._kept.get(task)
        async with kept.in_use if kept else contextlib.nullcontext():
            yield kept if self._kept.get(task) is kept else None

    async def _remove(self, task: str, outcome: str) -> None:
        try:
            await to_the_end(self._kept.pop(task).held.aclose())
        finally:
            with contextlib.suppress(SandtowerError):  # the disk may still be full
                self._ledger.emit(*release(self._ledger.task(task), outcome))


def release(task: Task, outcome: str) -> list[ev.Event]:
    """The events that put the `outcome` in the place of the offer."""
    error = task.error
    if error and _KEPT in error:
        error = error.rpartition(_KEPT)[0] + outcome
    note = ev.Noted(task=task.id, text=outcome, level="info" if outcome == _SAVED else "warning")
    return [note, ev.Released(task=task.id, error=error)]
