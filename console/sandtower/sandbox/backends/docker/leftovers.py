"""The engine calls behind the reaper. Whether a thing may be touched is decided elsewhere."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, TypeVar

import docker.errors

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.units import parse_size
from sandtower.sandbox.api import WORKSPACE, Remnant
from sandtower.sandbox.backends.docker import archives
from sandtower.sandbox.backends.docker.container import force_removal
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.hardening import variables_of
from sandtower.sandbox.backends.docker.stats import parse_stats
from sandtower.sandbox.owner import OWNER_LABEL, TASK_LABEL, Owner

T = TypeVar("T")

_FOREIGN_PREFIX = "autogen-code-exec-"
_KILL_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class DockerRemnant(Remnant):
    """A container or a volume, as the engine lists it."""

    engine: Engine

    async def usage(self) -> tuple[float | None, int | None]:
        try:
            stats: Any = await self.engine.call(self.engine.api.stats, self.id, stream=False)
            now, before = stats["cpu_stats"], stats["precpu_stats"]
            used = now["cpu_usage"]["total_usage"] - before["cpu_usage"]["total_usage"]
            passed = now["system_cpu_usage"] - before["system_cpu_usage"]
            return 100 * now["online_cpus"] * used / passed, parse_stats(stats).memory
        except (docker.errors.APIError, KeyError, ValueError, ZeroDivisionError):
            return None, None

    async def describe(self) -> str:
        record: dict[str, Any]
        with _explained(f"inspect {self.name}"):
            if self.kind == "volume":
                record = await self.engine.call(self.engine.api.inspect_volume, self.id)
            else:
                record = await self.engine.call(self.engine.api.inspect_container, self.id)
                config = record["Config"]
                config["Env"] = [f"{name}=***" for name in variables_of(config)]
        return json.dumps(record, indent=2)

    async def capacity(self) -> tuple[int | None, int | None]:
        if self.workspace is None:
            return None, None
        with _explained(f"inspect the workspace of {self.name}"):
            volume = await self.engine.call(self.engine.api.inspect_volume, self.workspace)
        options = (volume.get("Options") or {}).get("o", "")
        return _option(options, "size"), _option(options, "nr_inodes")

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        with _explained(f"read the workspace of {self.name}"):
            return await self.engine.call(archives.read, self.engine.api, self.id, consume)

    async def kill(self) -> None:
        call, api = self.engine.call, self.engine.api
        with _explained(f"kill {self.name}"), contextlib.suppress(docker.errors.NotFound):
            record = await call(api.inspect_container, self.id)
            await call(api.kill, self.id)
            if record["HostConfig"]["AutoRemove"]:
                await call(api.wait, self.id, _KILL_SECONDS, "removed")
            else:
                await call(api.wait, self.id, _KILL_SECONDS, "not-running")


async def remove(engine: Engine, remnant: Remnant) -> None:
    """A volume that is in use is refused."""
    with _explained(f"remove {remnant.name}"), contextlib.suppress(docker.errors.NotFound):
        if remnant.kind == "volume":
            await engine.call(engine.api.remove_volume, remnant.id)
        else:
            await force_removal(engine, remnant.id)


class LeftoverFinder:
    """Lists Sandtower's containers and unused volumes, and AutoGen's containers."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._image_owners: dict[str, str | None] = {}

    async def find_all(self) -> list[DockerRemnant]:
        with _explained("list containers"):
            labelled, foreign, volumes = await asyncio.gather(
                self._containers(label=TASK_LABEL),
                self._containers(name=_FOREIGN_PREFIX),
                self._volumes(),
            )
        return list({found.id: found for found in (*labelled, *foreign, *volumes)}.values())

    async def find(self, id: str) -> list[DockerRemnant]:
        """The engine's filters also match a part of an id, so they only narrow the search."""
        with _explained("list containers"):
            listed = await self._containers(id=id) if re.fullmatch("[0-9a-f]{64}", id) else []
            listed = listed or await self._volumes(name=f"^{re.escape(id)}$")
        return [found for found in listed if found.id == id]

    async def _containers(self, **filters: str) -> list[DockerRemnant]:
        rows = await self._engine.call(self._engine.api.containers, all=True, filters={**filters})
        found = [await self._container(row) for row in rows]
        return [f for f in found if f.task is not None or f.name.startswith(_FOREIGN_PREFIX)]

    async def _volumes(self, **filters: str) -> list[DockerRemnant]:
        unused = {"label": TASK_LABEL, "dangling": True, **filters}
        reply = await self._engine.call(self._engine.api.volumes, unused)
        return [self._volume(row) for row in reply.get("Volumes") or ()]

    async def _container(self, row: Mapping[str, Any]) -> DockerRemnant:
        # A linked container also has names of the form /other/alias.
        names = [name[1:] for name in row.get("Names") or () if name.count("/") == 1]
        name = names[0] if names else row["Id"][:12]
        volumes = {mount.get("Destination"): mount.get("Name") for mount in row.get("Mounts") or ()}
        labels = row.get("Labels") or {}
        owner = Owner.from_labels(labels)
        return DockerRemnant(
            engine=self._engine,
            id=row["Id"],
            name=name,
            state=row["State"],
            alive=row["State"] in ("running", "paused"),
            created=row["Created"],
            image=row["Image"],
            task=labels.get(TASK_LABEL),
            owner=owner,
            owner_inherited=owner is not None and await self._owner_in(row["ImageID"]) == owner.id,
            workspace=volumes.get(WORKSPACE) or None,
            removal_command=f"docker rm --force --volumes {name}",
        )

    def _volume(self, row: Mapping[str, Any]) -> DockerRemnant:
        created = row.get("CreatedAt")
        return DockerRemnant(
            engine=self._engine,
            id=row["Name"],
            name=row["Name"],
            kind="volume",
            state="unused",
            alive=False,
            created=datetime.fromisoformat(created).timestamp() if created else time.time(),
            task=row["Labels"][TASK_LABEL],
            owner=Owner.from_labels(row["Labels"]),
            removal_command=f"docker volume rm {row['Name']}",
        )

    async def _owner_in(self, image_id: str) -> str | None:
        """`docker commit` copies a sandbox's labels, and every container of that image has them."""
        if image_id not in self._image_owners:
            labels: Mapping[str, str] = {}
            with contextlib.suppress(docker.errors.NotFound):
                image = await self._engine.call(self._engine.api.inspect_image, image_id)
                labels = (image.get("Config") or {}).get("Labels") or {}
            self._image_owners[image_id] = labels.get(OWNER_LABEL)
        return self._image_owners[image_id]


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
