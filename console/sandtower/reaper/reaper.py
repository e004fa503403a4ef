"""Which containers and volumes are left over, and what may be done to them."""

import asyncio
import builtins
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Literal, TypeVar

from sandtower.core.errors import EngineUnavailable, SandtowerError, UsageError
from sandtower.core.readings import Leftover, Ownership
from sandtower.core.text import one_line
from sandtower.reaper.rescue import rescue
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.leftovers import Found, Leftovers
from sandtower.sandbox.owner import OWNER_LABEL, TASK_LABEL, Owner
from sandtower.settings.home import Home

T = TypeVar("T")
Action = Literal["remove", "kill", "rescue"]

_ORDER: tuple[Ownership, ...] = ("orphan", "foreign", "unknown", "owned")
# Half of the engine's threads at most, so that live tasks never wait for the reaper.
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
    def __init__(self, engine: Engine, home: Home) -> None:
        self._docker = Leftovers(engine)
        self._home = home
        self._image_owners: dict[str, str | None] = {}

    async def list(self, usage: bool = False) -> builtins.list[Leftover]:
        """Orphans first, and the oldest first among equals."""
        found = await self._docker.find()
        leftovers = await self._judge(found)
        if usage:
            leftovers = await _gather(map(self._measure, found, leftovers), _READINGS_AT_ONCE)
        if any(leftover.status == "orphan" for leftover in leftovers):
            # An owner that removed its container and left since the listing has orphaned nothing.
            present = {one.id for one in await self._docker.find()}
            leftovers = [leftover for leftover in leftovers if leftover.id in present]
        return sorted(leftovers, key=lambda one: (_ORDER.index(one.status), one.created, one.id))

    async def act(self, ids: Iterable[str], action: Action) -> builtins.list[Leftover]:
        """What became of each, with any refusal or failure in its `error`.

        An id that is not in the list, because it has gone or is not ours to list, is passed over.
        """
        acts = (self._act(id, action) for id in dict.fromkeys(ids))
        return [leftover for leftover in await _gather(acts, _ACTIONS_AT_ONCE) if leftover]

    async def inspect(self, id: str) -> str:
        found = await self._docker.find_one(id)
        if found is None:
            raise UsageError(f"{one_line(id, 12)} is not in the reaper's list. It may have gone.")
        return await self._docker.describe(found)

    async def sweep(self, folder: Path) -> builtins.list[Leftover]:
        """Remove the proven orphans whose owner was claimed in `folder`."""
        folder = await asyncio.to_thread(folder.resolve)
        found = [
            one
            for one in await self._docker.find()
            if (owner := Owner.from_labels(one.labels)) and owner.folder == folder
        ]
        orphans = [one.id for one in await self._judge(found) if one.status == "orphan"]
        return await self.act(orphans, "remove")

    async def _judge(self, found: builtins.list[Found]) -> builtins.list[Leftover]:
        owners = [Owner.from_labels(one.labels) for one in found]
        checks = await asyncio.to_thread(lambda: {o: o.check() for o in set(owners) if o})
        leftovers = []
        for one, owner in zip(found, owners, strict=True):
            status: Ownership
            if TASK_LABEL not in one.labels:
                status, reason = "foreign", "AutoGen's own executor made it; its script may be live"
            elif owner is None:
                status, reason = "unknown", "its labels name no owner"
            else:
                status, reason = checks[owner]
                if status == "orphan" and await self._image_owner(one) == owner.id:
                    status, reason = "unknown", "its labels come from its image, a saved sandbox"
            leftovers.append(_leftover(one, owner, status, reason))
        return leftovers

    async def _image_owner(self, found: Found) -> str | None:
        """`docker commit` copies a sandbox's labels, and every container of that image has them."""
        if found.image_id and found.image_id not in self._image_owners:
            labels = await self._docker.image_labels(found.image_id)
            self._image_owners[found.image_id] = labels.get(OWNER_LABEL)
        return self._image_owners.get(found.image_id)

    async def _measure(self, found: Found, leftover: Leftover) -> Leftover:
        if not found.alive:
            return leftover
        cpu, memory = await self._docker.usage(found)
        return leftover.model_copy(update={"cpu": cpu, "memory": memory})

    async def _act(self, id: str, action: Action) -> Leftover | None:
        found = await self._docker.find_one(id)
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
        except EngineUnavailable:
            raise
        except SandtowerError as error:
            changes["error"] = one_line(str(error), 400)
        return leftover.model_copy(update=changes)

    async def _rescue_on_request(self, found: Found, leftover: Leftover) -> str:
        # A sandbox's workspace is in memory, and AutoGen's is a folder of the host.
        readable = found.alive or leftover.status == "foreign"
        if readable and (folder := await rescue(self._docker, found, self._home.rescued)):
            return folder
        raise SandtowerError(f"{found.name} holds no files to rescue.")

    async def _rescue_before_loss(self, found: Found) -> str | None:
        if not found.alive:
            return None
        try:
            return await rescue(self._docker, found, self._home.rescued)
        except SandtowerError as error:
            # Its lifeline may have ended it meanwhile, and then there is nothing left to lose.
            now = await self._docker.find_one(found.id)
            if now and now.alive:
                raise SandtowerError(f"Kept, as its files could not be rescued. {error}") from error
            return None

    async def _end(self, found: Found, action: Action) -> dict[str, object]:
        if action == "kill":
            await self._docker.kill(found)
            if now := await self._docker.find_one(found.id):
                return {"state": now.state}
        else:
            await self._docker.remove(found)
        # Docker takes only an anonymous volume away with its container.
        volume = found.workspace and await self._docker.find_one(found.workspace)
        if volume and (await self._judge([volume]))[0].status == "orphan":
            await self._docker.remove(volume)
        return {"removed": True}


def _permit(found: Found, leftover: Leftover, action: Action) -> None:
    if leftover.status == "owned":
        raise SandtowerError(f"Left alone: {leftover.reason}. Kill its task instead.")
    if leftover.status == "unknown":
        command = "docker volume rm" if found.kind == "volume" else "docker rm --force --volumes"
        raise SandtowerError(
            f"Left alone: {leftover.reason}. If you are sure, run `{command} {found.name}`."
        )
    if action == "kill" and not found.alive:
        raise SandtowerError(f"{found.name} is not running. Remove it instead.")


def _leftover(found: Found, owner: Owner | None, status: Ownership, reason: str) -> Leftover:
    return Leftover(
        container=found.name,
        id=found.id,
        kind=found.kind,
        status=status,
        reason=reason,
        state=found.state,
        created=found.created,
        owner=str(owner or ""),
        task=one_line(found.labels.get(TASK_LABEL, "")) or None,
        image=one_line(found.image),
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
