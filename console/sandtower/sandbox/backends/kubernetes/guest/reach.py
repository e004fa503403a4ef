"""Says which of the cluster's own addresses a pod can connect to. It sends them nothing."""

from __future__ import annotations

import os
import select
import socket

from sandtower.sandbox.guest.wire import to_json

_KUBELET_PORT = 10250


def main(node: str, seconds: float) -> None:
    api = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    tried = {}
    for name, address in (("the API server", api), ("its node", (node, _KUBELET_PORT))):
        attempt = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        attempt.setblocking(False)
        attempt.connect_ex(address)
        tried[name] = attempt
    print(to_json([name for name, attempt in tried.items() if _connects(attempt, seconds)]))


def _connects(attempt: socket.socket, seconds: float) -> bool:
    select.select([], [attempt], [], seconds)
    try:
        return bool(attempt.getpeername())
    except OSError:
        return False
