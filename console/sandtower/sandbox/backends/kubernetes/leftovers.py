"""Pods as the reaper sees them. Whether one may be touched is decided elsewhere."""

import contextlib
import copy
import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import IO, NoReturn, Self, TypeVar

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.racing import first_of
from sandtower.sandbox.api import Remnant
from sandtower.sandbox.backends.kubernetes import archives, status
from sandtower.sandbox.backends.kubernetes.access.refusals import explained
from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.backends.kubernetes.manifest import Json
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.usage import read_usage
from sandtower.sandbox.owner import TASK_LABEL, Owner

T = TypeVar("T")

_PATIENCE = 10.0
_MEASURING_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class PodRemnant(Remnant):
    """A pod in the watch. Its porter lets a visitor in beside its owner."""

    namespace: Namespace
    record: Json

    @classmethod
    def of(cls, namespace: Namespace, record: Json) -> Self:
        metadata = record["metadata"]
        name, notes = metadata["name"], metadata.get("annotations", {})
        return cls(
            namespace=namespace,
            record=record,
            id=metadata["uid"],
            name=name,
            state=record["status"].get("phase", "Unknown").lower(),
            alive=status.is_running(record) and not status.is_over(record),
            created=datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
            image=record["spec"]["containers"][0]["image"],
            task=notes.get(TASK_LABEL, ""),
            owner=Owner.from_labels(notes),
            removal_command=f"kubectl delete pod {name} --namespace {namespace.server.namespace}",
        )

    async def usage(self) -> tuple[float | None, int | None]:
        with contextlib.suppress(SandtowerError):
            return await self._visit(lambda link: read_usage(link, _MEASURING_SECONDS))
        return None, None

    async def describe(self) -> str:
        record = copy.deepcopy(self.record)
        for container in status.containers(record):
            for variable in container.get("env", ()):
                variable["value"] = "***"
        return json.dumps(record, indent=2)

    async def capacity(self) -> tuple[int | None, int | None]:
        for volume in self.record["spec"].get("volumes", ()):
            if volume["name"] == "workspace" and (
                size := volume.get("emptyDir", {}).get("sizeLimit")
            ):
                return int(status.quantity(size)), None
        return None, None

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        return await self._visit(lambda link: archives.read(link, self.namespace.threads, consume))

    async def kill(self) -> None:
        with explained(f"delete {self.name}"):
            await self.namespace.delete_pod(self.name)

    async def _visit(self, errand: Callable[[PodLink], Awaitable[T]]) -> T:
        link = PodLink(self.namespace.server, self.name, f"visitor-{secrets.token_hex(8)}")
        try:
            return await first_of(errand(link), link.keep(_PATIENCE), self._until_over())
        finally:
            link.fail(SandboxLost(f"{self.name} could not be read to the end."))

    async def _until_over(self) -> NoReturn:
        with self.namespace.watch.following(self.name) as pod:
            while pod.record and not pod.gone and not status.is_over(pod.record):
                await pod.change()
        raise SandboxLost(f"{self.name} has ended.")
