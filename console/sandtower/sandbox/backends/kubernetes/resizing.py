"""Changing the memory and CPU limits of a running pod's code."""

import contextlib
import time

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.access.refusals import explained
from sandtower.sandbox.backends.kubernetes.access.server import ApiServer
from sandtower.sandbox.backends.kubernetes.manifest import CODE_CONTAINER, Json
from sandtower.sandbox.backends.kubernetes.pod import HeldPod

_PATIENCE = 30.0


async def resize_pod(server: ApiServer, pod: HeldPod, resources: Json) -> None:
    """Returns once the node has applied them. If it will not, the pod keeps those that it had."""
    before = status.container_spec(pod.record, CODE_CONTAINER)["resources"]
    if _same_limits(before, resources):
        return
    if reason := await _apply(server, pod, resources):
        with contextlib.suppress(SandtowerError):
            await _apply(server, pod, before, undoing=True)
        raise SandtowerError(
            f"The node {status.node_of(pod.record)} did not change the limits: "
            f"{reason.rstrip('.')}. "
            "If another node has room, kill the task and resume it with them.",
            "sandbox",
        )


async def _apply(
    server: ApiServer, pod: HeldPod, resources: Json, undoing: bool = False
) -> str | None:
    """Why they were not applied, if they were not."""
    body = {"spec": {"initContainers": [{"name": CODE_CONTAINER, "resources": resources}]}}
    with explained("change a pod's limits"):
        await server.request("PATCH", server.path("pods", pod.name) + "/resize", body)
    deadline = time.monotonic() + _PATIENCE
    while (left := deadline - time.monotonic()) > 0:
        if pod.fault:
            raise type(pod.fault)(str(pod.fault))
        record = pod.record
        if _same_limits(status.container_spec(record, CODE_CONTAINER)["resources"], resources):
            refusal = status.condition(record, "PodResizePending")
            applied = status.container_status(record, CODE_CONTAINER).get("resources", {})
            if _same_limits(applied, resources) and not refusal:
                return None
            if refusal and not undoing:
                return status.words_of(refusal)
        await pod.followed.change(min(left, 1.0))
    stuck = status.condition(pod.record, "PodResizeInProgress")
    return status.words_of(stuck) if stuck and stuck.get("message") else "it did not answer in time"


def _same_limits(one: Json, other: Json) -> bool:
    def limits(resources: Json) -> list[float]:
        found = resources.get("limits", {})
        return [round(status.quantity(found.get(name, "")), 3) for name in ("cpu", "memory")]

    return limits(one) == limits(other)
