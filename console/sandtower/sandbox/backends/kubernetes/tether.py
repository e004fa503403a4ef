"""What takes a dead owner's pods away, also those that never started: a deadline that it moves on.

The pods belong to a Lease, and the Lease to a Job that runs nothing. When the Job's deadline is
past, the cluster deletes it, and all that belongs to it. The Lease stands between them because
`kubectl drain` wants a pod to have a controller, and a Job would disown pods that it did not make.
"""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import AsyncIterator
from datetime import datetime

from sandtower.core.errors import BackendUnavailable
from sandtower.core.racing import Background, to_the_end
from sandtower.sandbox.backends.kubernetes.access.refusals import NOT_FOUND
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiReply, ApiServer
from sandtower.sandbox.backends.kubernetes.guest.names import GRACE
from sandtower.sandbox.backends.kubernetes.manifest import (
    MANAGED,
    Json,
    container_security,
    pod_security,
)
from sandtower.sandbox.backends.kubernetes.status import condition, is_deleted

RENEWAL_SECONDS = 8.0
_RETRY_SECONDS = 1.0


class Tether:
    """One for all of a connection's pods. It is there only while some pod is, or is about to be."""

    def __init__(self, server: ApiServer, background: Background) -> None:
        self._server = server
        self._background = background
        self._holders = 0
        self._tying = asyncio.Lock()
        self._owner: Json | None = None  # the Lease, as a pod refers to it
        self._renewing: asyncio.Task[None] | None = None
        self._created_at = 0.0  # of the Job, by our monotonic clock as the server's corrects it
        self._renewed_at = 0.0  # by the wall clock, which also counts a closed laptop's time

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            await to_the_end(self._untie_if_unused())

    async def owner(self, image: str) -> Json:
        """For a new pod's `ownerReferences`. Raises ApiRefusal.

        The Job names the pod's image, since a cluster's rules on registries hold for Jobs too.
        """
        async with self._tying:
            if self._owner and time.time() - self._renewed_at > GRACE - RENEWAL_SECONDS:
                await self._renew(self._owner["name"])
            while self._owner is None:
                await self._tie(image)
            return self._owner

    async def has_snapped(self, owner: Json) -> bool:
        """Whether a pod that had this owner may have gone with it."""
        try:
            lease = await self._server.request("GET", self._server.path("leases", owner["name"]))
        except (ApiRefusal, BackendUnavailable):
            return True
        return is_deleted(lease.body)

    async def _tie(self, image: str) -> None:
        name = f"sandtower-tether-{secrets.token_hex(4)}"
        try:
            job = await self._server.create("jobs", _job(name, image), GRACE)
            lease = await self._server.create("leases", _lease(name, _reference(job.body)), GRACE)
            self._note_time(job)
            self._owner = _reference(lease.body)
            await self._renew(name)  # now, so that a role which cannot is told at once
        except (ApiRefusal, BackendUnavailable):
            self._owner = None
            await self._delete(name)
            raise
        if self._renewing:
            self._renewing.cancel()
        self._renewing = self._background.start(self._keep_renewing())

    async def _keep_renewing(self) -> None:
        pause = RENEWAL_SECONDS
        while self._owner:
            await asyncio.sleep(pause)
            pause = _RETRY_SECONDS
            with contextlib.suppress(ApiRefusal, BackendUnavailable):
                if self._owner:
                    await self._renew(self._owner["name"])
                pause = RENEWAL_SECONDS

    async def _renew(self, name: str) -> None:
        deadline = round(time.monotonic() - self._created_at + GRACE)
        body, path = {"spec": {"activeDeadlineSeconds": deadline}}, self._server.path("jobs", name)
        try:
            job = await self._server.request("PATCH", path, body, urgent=True)
        except ApiRefusal as refusal:
            if refusal.status != NOT_FOUND:
                raise
            job = None
        if self._owner is None or self._owner["name"] != name:
            return
        if job is None or _has_expired(job.body):
            self._owner = None
        else:
            self._note_time(job)

    def _note_time(self, job: ApiReply) -> None:
        created = datetime.fromisoformat(job.body["metadata"]["creationTimestamp"]).timestamp()
        self._created_at, self._renewed_at = time.monotonic() - (job.date - created), time.time()

    async def _untie_if_unused(self) -> None:
        if self._holders or not self._owner:
            return
        name, self._owner = self._owner["name"], None
        if self._renewing:
            self._renewing.cancel()
        await self._delete(name)

    async def _delete(self, name: str) -> None:
        """Whatever this leaves goes at the deadline."""
        for kind in ("leases", "jobs"):
            with contextlib.suppress(ApiRefusal, BackendUnavailable):
                path = self._server.path(kind, name)
                await self._server.request("DELETE", path, {"propagationPolicy": "Background"})


def _has_expired(job: Json) -> bool:
    return any(condition(job, kind) for kind in ("FailureTarget", "Failed"))


def _job(name: str, image: str) -> Json:
    least = {"cpu": "1m", "memory": "8Mi"}
    never_run = {
        "name": "none",
        "image": image,
        "securityContext": container_security(),
        "resources": {"requests": least, "limits": least},
    }
    pod = {"restartPolicy": "Never", "securityContext": pod_security(), "containers": [never_run]}
    spec = {
        "parallelism": 0,
        "activeDeadlineSeconds": round(GRACE),
        "ttlSecondsAfterFinished": 0,
        "template": {"spec": pod},
    }
    metadata = {"name": name, "labels": MANAGED}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _lease(name: str, job: Json) -> Json:
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "labels": MANAGED, "ownerReferences": [job]},
        "spec": {"holderIdentity": socket.gethostname()},
    }


def _reference(record: Json) -> Json:
    names = {key: record["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": record["apiVersion"], "kind": record["kind"], "controller": True, **names}
