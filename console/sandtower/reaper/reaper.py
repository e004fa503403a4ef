"""Which containers and volumes are left over, and what may be done to them."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from sandtower.core.errors import BackendUnavailable, SandtowerError, UsageError
from sandtower.core.readings import Leftover, Ownership, ReapAction
from sandtower.core.text import one_line
from sandtower.reaper.rescue import rescue
from sandtower.sandbox.api import Backend, Remnant

T = TypeVar("T")

_ORDER: tuple[Ownership, ...] = ("orphan", "foreign", "unknown", "owned")
# Half of a back end's threads at most, so that live tasks never wait for the reaper.
_READINGS_AT_ONCE = 16
_ACTIONS_AT_ONCE = 4


def choose(
    leftovers: Iterable[Leftover], *, foreign: bool, older_than: float | None, now: float
) -> list[Leftover]:
    """What `sandtower reap` removes: orphans, and AutoGen's containers if asked, old enough."""
    statuses = ("orphan", "foreign") if foreign else ("orphan",)
    return [
        leftover
        for leftover in leftovers
        if leftover.status in statuses
        and (older_than is None or now - leftover.created >= older_than)
    ]


class Reaper:
    """Judges who owns each remnant, and acts only on those that it may. Files go to `rescued`."""

    def __init__(self, backend: Backend, rescued: Path) -> None:
        self._backend = backend
        self._rescued = rescued

    async def leftovers(self, usage: bool = False) -> list[Leftover]:
        """Orphans first, and the oldest first among equals."""
        found = await self._backend.leftovers()
        leftovers = await self._judge(found)
        if usage:
            leftovers = await _gather(map(self._measure, found, leftovers), _READINGS_AT_ONCE)
        if any(leftover.status == "orphan" for leftover in leftovers):
            # An owner that removed its container and left since the listing has orphaned nothing.
            present = {one.id for one in await self._backend.leftovers()}
            leftovers = [leftover for leftover in leftovers if leftover.id in present]
        return sorted(leftovers, key=lambda one: (_ORDER.index(one.status), one.created, one.id))

    async def act(self, ids: Iterable[str], action: ReapAction) -> list[Leftover]:
        """What became of each, with any refusal or failure in its `error`.

        An id that is not in the list, because it has gone or is not ours to list, is passed over.
        """
        acts = (self._act(id, action) for id in dict.fromkeys(ids))
        return [leftover for leftover in await _gather(acts, _ACTIONS_AT_ONCE) if leftover]

    async def inspect(self, id: str) -> str:
        found = await self._find(id)
        if found is None:
            raise UsageError(f"{one_line(id, 12)} is not in the reaper's list. It may have gone.")
        return await found.describe()

    async def sweep(self, *folders: Path) -> list[Leftover]:
        """Remove the proven orphans whose owner was claimed in one of `folders`."""
        ours = await asyncio.to_thread(lambda: {folder.resolve() for folder in folders})
        found = await self._backend.leftovers()
        found = [one for one in found if one.owner and one.owner.folder in ours]
        orphans = [one.id for one in await self._judge(found) if one.status == "orphan"]
        return await self.act(orphans, "remove")

    async def _find(self, id: str) -> Remnant | None:
        return next(iter(await self._backend.leftovers(id)), None)

    async def _judge(self, found: Sequence[Remnant]) -> list[Leftover]:
        owners = {one.owner for one in found if one.owner}
        checks = await asyncio.to_thread(lambda: {owner: owner.check() for owner in owners})
        leftovers = []
        for one in found:
            status: Ownership
            if one.task is None:
                status, reason = "foreign", "AutoGen's own executor made it; its script may be live"
            elif one.owner is None:
                status, reason = "unknown", "it names no owner"
            else:
                status, reason = checks[one.owner]
                if status == "orphan" and one.owner_inherited:
                    status, reason = "unknown", "its owner comes from its image, a saved sandbox"
            leftovers.append(_leftover(one, status, reason))
        return leftovers

    async def _measure(self, found: Remnant, leftover: Leftover) -> Leftover:
        if not found.alive:
            return leftover
        cpu, memory = await found.usage()
        return leftover.model_copy(update={"cpu": cpu, "memory": memory})

    async def _act(self, id: str, action: ReapAction) -> Leftover | None:
        found = await self._find(id)
        if found is None:
            return None
        [leftover] = await self._judge([found])
        changes: dict[str, object] = {}
        try:
            if action == "rescue":
                changes["rescued_to"] = await self._rescue_on_request(found, leftover)
            else:
                _permit(found, leftover, action)
                if leftover.status == "orphan":
                    changes["rescued_to"] = await self._rescue_before_loss(found)
                changes |= await self._end(found, action)
        except BackendUnavailable:
            raise
        except SandtowerError as error:
            changes["error"] = one_line(str(error), 400)
        return leftover.model_copy(update=changes)

    async def _rescue_on_request(self, found: Remnant, leftover: Leftover) -> str:
        # A sandbox's workspace is in memory, and AutoGen's is a folder of the host.
        readable = found.alive or leftover.status == "foreign"
        if readable and (folder := await rescue(found, self._rescued)):
            return folder
        raise SandtowerError(f"{found.name} holds no files to rescue.")

    async def _rescue_before_loss(self, found: Remnant) -> str | None:
        if not found.alive:
            return None
        try:
            return await rescue(found, self._rescued)
        except SandtowerError as error:
            # Its lifeline may have ended it meanwhile, and then there is nothing left to lose.
            now = await self._find(found.id)
            if now and now.alive:
                raise SandtowerError(f"Kept, as its files could not be rescued. {error}") from error
            return None

    async def _end(self, found: Remnant, action: ReapAction) -> dict[str, object]:
        if action == "kill":
            await found.kill()
            if now := await self._find(found.id):
                return {"state": now.state}
        else:
            await self._backend.reap(found)
        # A workspace may outlast its container.
        volume = found.workspace and await self._find(found.workspace)
        if volume and (await self._judge([volume]))[0].status == "orphan":
            await self._backend.reap(volume)
        return {"removed": True}


def _permit(found: Remnant, leftover: Leftover, action: ReapAction) -> None:
    if leftover.refusal:
        raise SandtowerError(leftover.refusal)
    if action == "kill" and not found.alive:
        raise SandtowerError(f"{found.name} is not running. Remove it instead.")


def _leftover(found: Remnant, status: Ownership, reason: str) -> Leftover:
    return Leftover(
        container=found.name,
        id=found.id,
        kind=found.kind,
        status=status,
        reason=reason,
        state=found.state,
        created=found.created,
        owner=str(found.owner or ""),
        task=one_line(found.task or "") or None,
        image=one_line(found.image),
        removal_command=found.removal_command,
    )


async def _gather(jobs: Iterable[Awaitable[T]], at_once: int) -> list[T]:
    """The results in order. A job is not even created before its turn."""
    results: dict[int, T] = {}
    numbered = enumerate(jobs)

    async def work() -> None:
        for number, job in numbered:
            results[number] = await job

    await asyncio.gather(*(work() for _ in range(at_once)))
    return [results[number] for number in sorted(results)]
