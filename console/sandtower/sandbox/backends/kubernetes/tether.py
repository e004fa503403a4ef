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
from sandtower.sandbox.backends.kubernetes.access.refusals import CONFLICT, NOT_FOUND
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiReply, ApiServer
from sandtower.sandbox.backends.kubernetes.guest.names import GRACE
from sandtower.sandbox.backends.kubernetes.manifest import (
    MANAGED,
    Json,
    container_security,
    pod_security,
)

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
        self._age = 0.0  # of the Job by the server's clock, less our own monotonic clock
        self._renewed_at = 0.0  # by the wall clock, which also counts a closed laptop's time

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            await to_the_end(self._untie_if_unused())

    async def owner(self) -> Json:
        """For a new pod's `ownerReferences`. Raises ApiRefusal."""
        async with self._tying:
            if self._owner and time.time() - self._renewed_at > GRACE - RENEWAL_SECONDS:
                await self._renew(self._owner["name"])
            if self._owner is None:
                await to_the_end(self._tie())
            assert self._owner
            return self._owner

    async def has_snapped(self, owner: Json) -> bool:
        """Whether a pod that had this owner may have gone with it."""
        try:
            lease = await self._server.request("GET", self._server.path("leases", owner["name"]))
        except (ApiRefusal, BackendUnavailable):
            return True
        return "deletionTimestamp" in lease.body["metadata"]

    async def _tie(self) -> None:
        name = f"sandtower-tether-{secrets.token_hex(4)}"
        try:
            job = await self._create("jobs", _job(name))
            lease = await self._create("leases", _lease(name, _reference(job.body)))
            self._note_age(job)
            self._owner = _reference(lease.body)
            await self._renew(name)  # now, so that a role which cannot is told at once
        except ApiRefusal:
            self._owner = None
            await self._delete(name)
            raise
        if self._renewing:
            self._renewing.cancel()
        self._renewing = self._background.start(self._keep_renewing())

    async def _create(self, kind: str, body: Json) -> ApiReply:
        server = self._server
        try:
            return await server.request("POST", server.path(kind), body, patience=GRACE)
        except ApiRefusal as refusal:
            if (refusal.status, refusal.reason) != (CONFLICT, "AlreadyExists"):
                raise
        return await server.request("GET", server.path(kind, body["metadata"]["name"]))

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
        deadline = round(self._age + time.monotonic() + GRACE)
        body, path = {"spec": {"activeDeadlineSeconds": deadline}}, self._server.path("jobs", name)
        try:
            job = await self._server.request("PATCH", path, body, urgent=True)
        except ApiRefusal as refusal:
            if refusal.status != NOT_FOUND:
                raise
            job = None
        if self._owner is None or self._owner["name"] != name:
            return
        if job is None or job.body["status"].get("conditions"):  # which only its end gives it
            self._owner = None
        else:
            self._note_age(job)

    def _note_age(self, job: ApiReply) -> None:
        created = datetime.fromisoformat(job.body["metadata"]["creationTimestamp"]).timestamp()
        self._age, self._renewed_at = job.date - created - time.monotonic(), time.time()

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


def _job(name: str) -> Json:
    least = {"cpu": "1m", "memory": "8Mi"}
    never_run = {
        "name": "none",
        "image": "none.invalid/never-run:1",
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
