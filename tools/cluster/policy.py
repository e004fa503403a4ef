"""Stands in for a network plugin that enforces the deny-all policy."""

import contextlib
from collections.abc import Iterator

from tools.cluster.api import AdminApi, Object
from tools.cluster.processes import Processes

# The kernel's rule for local addresses is moved behind the rules below, so that they also stop
# what a pod sends to the API server or a node.
MAKE_ROOM_FOR_RULES = "rule add priority 100 table local\nrule delete priority 0\n"


@contextlib.contextmanager
def enforcing(api: AdminApi, processes: Processes, namespace: str) -> Iterator[None]:
    """Drops all that a sandbox sends, from the moment its kubelet reports its address."""
    closed: dict[str, str] = {}  # the address of each pod, by its uid

    def rule(verb: str, address: str) -> None:
        processes.run("ip", "rule", verb, "priority", "10", "from", address, "blackhole")

    def handle(change: str, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if change == "DELETED":
            if uid in closed:
                rule("delete", closed.pop(uid))
        elif (address := pod["status"].get("podIP")) and address not in closed.values():
            rule("add", address)
            closed[uid] = address

    pods = f"/api/v1/namespaces/{namespace}/pods"
    sandboxes = {"labelSelector": "sandtower/role=sandbox"}
    try:
        for pod in api.get(pods, **sandboxes)["items"]:
            handle("ADDED", pod)
        with api.following(pods, handle, **sandboxes):
            yield
    finally:
        for address in closed.values():
            rule("delete", address)
