"""Nodes that exist only in the API server. Their pods seem to run, but cannot be entered."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime

import requests

from tools.cluster.api import AdminApi, Object, repeating
from tools.cluster.processes import wait_for

FAKE = "sandtower-test/fake"  # the key of their label and their taint, whose value is "true"
_NODES = "/api/v1/nodes"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_TAINT = {"key": FAKE, "value": "true", "effect": "NoSchedule"}


@contextlib.contextmanager
def faking_nodes(api: AdminApi, count: int, pods_each: int) -> Iterator[list[str]]:
    """Yields their names. Their pods go with them."""
    prefix = f"fake-{os.urandom(2).hex()}"
    names: list[str] = []

    def renew_leases() -> None:
        for name in names:
            api.patch(f"{_LEASES}/{name}", {"spec": {"renewTime": _now()}})
        # On a busy machine a renewal can come too late, and only a new status mends that.
        for node in api.get(_NODES, labelSelector=FAKE)["items"]:
            name, conditions = node["metadata"]["name"], node["status"]["conditions"]
            if name in names and any(found["status"] == "Unknown" for found in conditions):
                ready = {"status": {"conditions": [_condition("Ready")]}}
                api.patch(f"{_NODES}/{name}/status", ready)

    def act_as_kubelet(change: str, pod: Object) -> None:
        if change != "DELETED" and pod["spec"].get("nodeName") in names:
            with contextlib.suppress(requests.HTTPError):  # it may have gone since
                if "deletionTimestamp" in pod["metadata"]:
                    api.delete(_path(pod), gracePeriodSeconds="0")
                elif pod["status"]["phase"] == "Pending":
                    api.patch(f"{_path(pod)}/status", {"status": _running(pod)})

    def schedulable() -> bool:
        nodes = api.get(_NODES, labelSelector=FAKE)["items"]
        return all(node["spec"]["taints"] == [_TAINT] for node in nodes)

    try:
        with repeating(renew_leases, 4):
            for number in range(count):
                _create(api, f"{prefix}-{number}", pods_each)
                names.append(f"{prefix}-{number}")
            wait_for(schedulable, "the fake nodes to be ready")
            with api.following("/api/v1/pods", act_as_kubelet, fieldSelector="spec.nodeName!="):
                yield list(names)
    finally:
        for name in names:
            api.delete(f"{_NODES}/{name}")
            api.delete(f"{_LEASES}/{name}")
            on_node = {"fieldSelector": f"spec.nodeName={name}"}
            pods = api.get("/api/v1/pods", **on_node)["items"]
            for namespace in {pod["metadata"]["namespace"] for pod in pods}:
                api.delete(
                    f"/api/v1/namespaces/{namespace}/pods", gracePeriodSeconds="0", **on_node
                )


def _create(api: AdminApi, name: str, pods: int) -> None:
    room = {"pods": str(pods), "cpu": str(8 * pods), "memory": f"{16 * pods}Gi"}
    room["ephemeral-storage"] = f"{64 * pods}Gi"
    labels = {FAKE: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    node = {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [_TAINT]},
        "status": {"capacity": room, "allocatable": room, "conditions": [_condition("Ready")]},
    }
    api.create(_NODES, node)
    api.create(_LEASES, {"metadata": {"name": name}, "spec": {"renewTime": _now()}})


def _running(pod: Object) -> Object:
    def status(container: Object, lasts: bool = True) -> Object:
        state = {"running": {"startedAt": _now()}}
        if not lasts:
            state = {"terminated": {"exitCode": 0, "reason": "Completed"}}
        named = {"name": container["name"], "image": container["image"], "imageID": ""}
        return {**named, "state": state, "started": lasts, "ready": True, "restartCount": 0}

    reached = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": _now(),
        "conditions": [_condition(kind) for kind in reached],
        "initContainerStatuses": [
            status(container, lasts=container.get("restartPolicy") == "Always")
            for container in pod["spec"].get("initContainers", [])
        ],
        "containerStatuses": [status(container) for container in pod["spec"]["containers"]],
    }


def _path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def _condition(kind: str) -> Object:
    return {"type": kind, "status": "True", "lastTransitionTime": _now()}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
