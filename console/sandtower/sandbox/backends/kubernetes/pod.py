"""One pod of ours, from its creation until it is gone."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable
from typing import NoReturn

from sandtower.core.errors import BackendUnavailable, SandboxKilled, SandboxLost, SandtowerError
from sandtower.core.racing import drop_error, first_of, to_the_end
from sandtower.sandbox.api import StartFailed
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.access.refusals import explained
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal
from sandtower.sandbox.backends.kubernetes.guest.names import GRACE
from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.backends.kubernetes.manifest import (
    CODE_CONTAINER,
    Json,
    PodPlan,
    code_resources,
    pod_manifest,
)
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.status import Wait
from sandtower.sandbox.backends.kubernetes.watch import FollowedPod

_log = logging.getLogger(__name__)

SLOW_SECONDS = 15.0  # after which a pod that has a node and gives no reason is looked into
PULL_PATIENCE = 300.0
RESTART_PATIENCE = 28.0  # the kubelet waits 0, 10, 20 and then 40 seconds, up to five minutes
_LOOK_SECONDS = 5.0


class PodTaken(SandboxLost):
    """The cluster took the pod away for reasons of its own, so another may well run."""


class ImageMissing(SandtowerError):
    """The pod's node does not have its image, and cannot get it."""

    code = "image"


class HeldPod:
    """Lives in a task of its own, which deletes the pod however its life ends.

    `tell` gets what it waits for, and None when it no longer does.
    """

    link: PodLink  # once it has been created
    manifest: Json

    def __init__(
        self, namespace: Namespace, plan: PodPlan, tell: Callable[[Wait | None], None]
    ) -> None:
        self.plan = plan
        self.name = ""
        self.followed = FollowedPod()
        self.fault: SandtowerError | None = None  # what ended it
        self._namespace = namespace
        self._tell = tell
        self._held = contextlib.AsyncExitStack()
        self._running: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running.add_done_callback(drop_error)
        self._unwanted = asyncio.Event()
        self._life: asyncio.Task[None] | None = None
        self._creating: asyncio.Task[None] | None = None

    @property
    def record(self) -> Json:
        return self.followed.record

    async def start(self) -> None:
        """Returns when its keeper's container runs. Call `remove` whatever this does."""
        self._life = self._namespace.background.start(self._live())
        await asyncio.wait([self._running, self._life], return_when=asyncio.FIRST_COMPLETED)
        if not self._running.done():
            raise BackendUnavailable("The connection to the cluster has been closed.")
        self._running.result()

    async def remove(self) -> None:
        self._unwanted.set()
        if self._life:
            await to_the_end(asyncio.wait([self._life]))

    async def _live(self) -> None:
        fault: Exception = SandboxLost("The sandbox was closed.")
        try:
            await self._held.enter_async_context(self._namespace.tether.held())
            await first_of(self._come_up(), self._unwanted.wait())
            if not self._unwanted.is_set():
                self._running.set_result(None)
                await first_of(self._quit_when_unwanted(), self._until_over(), self._keep_link())
        except (SandtowerError, StartFailed) as error:
            fault = error
        finally:
            self._end(fault)
            await to_the_end(self._clean_up())

    async def _clean_up(self) -> None:
        """A request in flight cannot be called back, so it is seen through, and then undone."""
        if self._creating:
            await asyncio.wait([self._creating])
        await self._held.aclose()

    def _end(self, fault: Exception) -> None:
        self._tell(None)
        self.fault = fault if isinstance(fault, SandtowerError) else SandboxLost(str(fault))
        if self._running.done():
            self.link.fail(self.fault)
        else:
            self._running.set_exception(fault)

    async def _come_up(self) -> None:
        namespace, plan = self._namespace, self.plan
        await namespace.watch.pods(patience=GRACE)
        size = json.dumps([code_resources(plan.spec, plan.settings), plan.spec.runtime])
        with explained("create a pod"):
            await namespace.quota.create(
                size, self._try_to_create, lambda why: self._tell(Wait("quota", why))
            )
        await self._until_running()
        self._tell(None)

    async def _try_to_create(self) -> None:
        self._creating = asyncio.create_task(self._create())
        self._creating.add_done_callback(drop_error)
        await asyncio.shield(self._creating)

    async def _create(self) -> None:
        namespace = self._namespace
        owner = await namespace.tether.owner(self.plan.image)
        self.manifest = pod_manifest(self.plan, owner, namespace.shunned_nodes())
        self.name = self.manifest["metadata"]["name"]
        self.link = PodLink(namespace.server, self.name)
        undo = await self._held.enter_async_context(contextlib.AsyncExitStack())
        self.followed = undo.enter_context(namespace.watch.following(self.name))
        undo.push_async_callback(self._delete)  # also if no answer comes, since it may be there
        try:
            reply = await namespace.server.create("pods", self.manifest, GRACE)
        except ApiRefusal:
            self.followed.gone = True
            await undo.aclose()
            raise
        namespace.watch.note_created(reply.body)

    async def _until_running(self) -> None:
        placed_at = failing_since = time.monotonic()
        while True:
            await self._require_alive()
            if status.is_running(self.record):
                return
            if words := status.missing_image(self.record):
                raise ImageMissing(words)
            now = time.monotonic()
            wait, node = status.wait_of(self.record), status.node_of(self.record)
            placed_at = placed_at if node else now
            if wait is None or wait.kind != "image":
                failing_since = now
            elif now - failing_since > PULL_PATIENCE:
                raise ImageMissing(wait.reason)
            if wait is None and now - placed_at > SLOW_SECONDS:
                usual = f"The node {node} is still pulling the image or starting the containers."
                record = self.record
                wait = Wait("other", await self._namespace.warning_for(self.name) or usual)
                if record is not self.record:
                    continue
            self._tell(wait)
            await self.followed.change(_LOOK_SECONDS)
            self._namespace.watch.check(GRACE)

    async def _require_alive(self) -> None:
        """Until it has answered, the death of any container means that it never will."""
        if self.followed.gone or status.disruption(self.record) or status.is_deleted(self.record):
            raise await self._cause_of_end()
        if (words := status.last_words(self.record)) and not status.went_unheard(self.record):
            raise StartFailed(words)
        if status.is_over(self.record):
            raise await self._cause_of_end()

    async def _until_over(self) -> NoReturn:
        down_since = None
        while not (self.followed.gone or status.is_over(self.record)):
            if not self.link.has_answered:
                await self._require_alive()
            if status.is_running(self.record, CODE_CONTAINER):
                down_since = None
            elif down_since is None:
                down_since = time.monotonic()
            elif time.monotonic() - down_since > RESTART_PATIENCE:
                raise SandboxLost(
                    "Its code's container died so often that it was not started again."
                )
            await self.followed.change(1 if down_since else None)
        raise await self._cause_of_end()

    async def _keep_link(self) -> NoReturn:
        try:
            await self.link.keep()
        except SandboxLost:
            self._namespace.note_silent_node(status.node_of(self.record))
            raise

    async def _quit_when_unwanted(self) -> None:
        await self._unwanted.wait()
        await self.link.quit()

    async def _cause_of_end(self) -> SandboxLost:
        record, node = self.record, status.node_of(self.record) or "no node"
        if reason := status.disruption(record):
            return PodTaken(f"The cluster took its pod from {node}: {reason.rstrip('.')}.")
        if status.went_unheard(record):
            late = PodTaken("Its pod had ended before the cluster said that it ran.")
            return self.link.unreached() if self._running.done() else late
        if not (self.followed.gone or status.is_deleted(record)):
            words = status.last_words(record) or "its main process exited"
            return SandboxLost(f"Its pod on {node} ended: {words.rstrip('.')}.")
        if await self._namespace.tether.has_snapped(
            self.manifest["metadata"]["ownerReferences"][0]
        ):
            return PodTaken(
                f"The cluster heard nothing for {GRACE:.0f} seconds, and removed its pod."
            )
        if self.followed.gone and not self.followed.seen_going:
            return PodTaken("Its pod went while the cluster could not be reached.")
        return SandboxKilled("The sandbox's pod was deleted from outside.")

    async def _delete(self) -> None:
        try:
            if not self.followed.gone:
                await self._namespace.delete_pod(self.name)
        except (ApiRefusal, BackendUnavailable) as error:
            _log.info("Left %s to its tether and the reaper: %s", self.name, error)
