"""The engine calls behind the reaper. Whether a thing may be touched is decided elsewhere."""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, Literal, TypeVar

import docker.errors

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.units import parse_size
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker import archives
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.owner import TASK_LABEL
from sandtower.sandbox.runtime import cgroup

T = TypeVar("T")

FOREIGN_PREFIX = "autogen-code-exec-"

_REMOVAL_TIMEOUT = 60
_CONFLICT = 409


@dataclass(frozen=True)
class Found:
    id: str
    name: str
    kind: Literal["container", "volume"]
    state: str
    created: float
    labels: Mapping[str, str]
    image: str = ""
    image_id: str = ""
    workspace: str | None = None  # the volume that is mounted there

    @property
    def alive(self) -> bool:
        return self.state in ("running", "paused")


class Leftovers:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._api = engine.api

    async def find(self) -> list[Found]:
        """Sandtower's containers and unused volumes, and AutoGen's containers, in three calls."""
        with _explained("list containers"):
            labelled, foreign, volumes = await asyncio.gather(
                self._containers(label=TASK_LABEL),
                self._containers(name=FOREIGN_PREFIX),
                self._volumes(),
            )
        return list({found.id: found for found in (*labelled, *foreign, *volumes)}.values())

    async def find_one(self, id: str) -> Found | None:
        """What `find` would list under exactly this id."""
        pattern = f"^{re.escape(id)}$"
        with _explained("list containers"):
            listed = await self._containers(id=id) if re.fullmatch("[0-9a-f]{64}", id) else []
            listed = listed or await self._volumes(name=pattern)
        return next((found for found in listed if found.id == id), None)

    async def image_labels(self, image_id: str) -> Mapping[str, str]:
        with _explained("inspect an image"), contextlib.suppress(docker.errors.NotFound):
            image = await self._engine.call(self._api.inspect_image, image_id)
            return (image.get("Config") or {}).get("Labels") or {}
        return {}

    async def usage(self, found: Found) -> tuple[float | None, int | None]:
        """CPU and memory as `docker stats` gives them, where it does. Takes a second or two."""
        try:
            stats: Any = await self._engine.call(self._api.stats, found.id, stream=False)
            now, before = stats["cpu_stats"], stats["precpu_stats"]
            used = now["cpu_usage"]["total_usage"] - before["cpu_usage"]["total_usage"]
            passed = now["system_cpu_usage"] - before["system_cpu_usage"]
            return 100 * now["online_cpus"] * used / passed, cgroup.parse_stats(stats).memory
        except (docker.errors.APIError, KeyError, ValueError, ZeroDivisionError):
            return None, None

    async def describe(self, found: Found) -> str:
        """The engine's own record, without the values of variables, which may be secrets."""
        record: dict[str, Any]
        with _explained(f"inspect {found.name}"):
            if found.kind == "volume":
                record = await self._engine.call(self._api.inspect_volume, found.id)
            else:
                record = await self._engine.call(self._api.inspect_container, found.id)
                names = (pair.partition("=")[0] for pair in record["Config"].get("Env") or ())
                record["Config"]["Env"] = [f"{name}=***" for name in names]
        return json.dumps(record, indent=2)

    async def capacity(self, found: Found) -> tuple[int | None, int | None]:
        """The bytes and the files that its workspace can hold, where its volume says."""
        if found.workspace is None:
            return None, None
        with _explained(f"inspect the workspace of {found.name}"):
            volume = await self._engine.call(self._api.inspect_volume, found.workspace)
        options = (volume.get("Options") or {}).get("o", "")
        return _option(options, "size"), _option(options, "nr_inodes")

    async def read_workspace(self, found: Found, consume: Callable[[IO[bytes]], T]) -> T:
        with _explained(f"read the workspace of {found.name}"):
            return await self._engine.call(archives.read, self._api, found.id, consume)

    async def kill(self, found: Found) -> None:
        """Returns once it has stopped, or has gone if it removes itself."""
        with _explained(f"kill {found.name}"), contextlib.suppress(docker.errors.NotFound):
            record = await self._engine.call(self._api.inspect_container, found.id)
            await self._engine.call(self._api.kill, found.id)
            await self._wait(found, removed=record["HostConfig"]["AutoRemove"])

    async def remove(self, found: Found) -> None:
        """Returns once it has gone, whoever removed it. A volume in use is refused."""
        with _explained(f"remove {found.name}"), contextlib.suppress(docker.errors.NotFound):
            if found.kind == "volume":
                await self._engine.call(self._api.remove_volume, found.id)
                return
            try:
                await self._engine.call(self._api.remove_container, found.id, v=True, force=True)
            except docker.errors.APIError as error:
                if error.status_code != _CONFLICT:
                    raise
                await self._wait(found, removed=True)

    async def _wait(self, found: Found, removed: bool) -> None:
        condition: Literal["removed", "not-running"] = "removed" if removed else "not-running"
        await self._engine.call(self._api.wait, found.id, _REMOVAL_TIMEOUT, condition)

    async def _containers(self, **filters: str) -> list[Found]:
        rows = await self._engine.call(self._api.containers, all=True, filters={**filters})
        found = map(_container, rows)
        return [f for f in found if TASK_LABEL in f.labels or f.name.startswith(FOREIGN_PREFIX)]

    async def _volumes(self, **filters: str) -> list[Found]:
        unused = {"label": TASK_LABEL, "dangling": True, **filters}
        reply = await self._engine.call(self._api.volumes, unused)
        return [_volume(row) for row in reply.get("Volumes") or ()]


def _container(row: Mapping[str, Any]) -> Found:
    # A linked container also has names of the form /other/alias.
    names = [name[1:] for name in row.get("Names") or () if name.count("/") == 1]
    volumes = {mount.get("Destination"): mount.get("Name") for mount in row.get("Mounts") or ()}
    return Found(
        id=row["Id"],
        name=names[0] if names else row["Id"][:12],
        kind="container",
        state=row["State"],
        created=row["Created"],
        labels=row.get("Labels") or {},
        image=row["Image"],
        image_id=row["ImageID"],
        workspace=volumes.get(WORKSPACE) or None,
    )


def _volume(row: Mapping[str, Any]) -> Found:
    created = datetime.fromisoformat(row["CreatedAt"]) if row.get("CreatedAt") else datetime.now()
    return Found(row["Name"], row["Name"], "volume", "unused", created.timestamp(), row["Labels"])


def _option(options: str, name: str) -> int | None:
    with contextlib.suppress(UsageError):
        if match := re.search(rf"(?:^|,){name}=([^,]+)", options):
            return parse_size(match[1])
    return None


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise SandtowerError(f"Docker could not {action}: {explain(error)}.", "docker") from error
