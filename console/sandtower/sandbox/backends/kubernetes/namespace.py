"""What all of one connection's pods share."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from sandtower.core.errors import BackendUnavailable
from sandtower.core.racing import Background
from sandtower.sandbox.backends.kubernetes.access.refusals import NOT_FOUND
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiServer
from sandtower.sandbox.backends.kubernetes.quota import QuotaQueues
from sandtower.sandbox.backends.kubernetes.status import words_of
from sandtower.sandbox.backends.kubernetes.tether import Tether
from sandtower.sandbox.backends.kubernetes.watch import PodWatch

_WARNINGS_SECONDS = 10.0
_SHUN_SECONDS = 120.0  # by when the cluster itself knows of a lost node
_DELETION_PATIENCE = 5.0
_READERS = 32


class Namespace:
    """The server, the watch, the tether and the queues."""

    def __init__(self, server: ApiServer) -> None:
        self.server = server
        self.background = Background()
        self.watch = PodWatch(server, self.background)
        self.tether = Tether(server, self.background)
        self.quota = QuotaQueues(self.watch)
        # For archives, whose readers wait on the network, and would use up the shared threads.
        self.threads = ThreadPoolExecutor(_READERS, "archive")
        self._silent_nodes: dict[str, float] = {}
        self._warnings: dict[str, str] = {}
        self._warnings_at = -_WARNINGS_SECONDS
        self._listing = asyncio.Lock()

    def note_silent_node(self, node: str) -> None:
        self._silent_nodes[node] = time.monotonic()

    def shunned_nodes(self) -> list[str]:
        since = time.monotonic() - _SHUN_SECONDS
        return [node for node, at in self._silent_nodes.items() if at > since]

    async def warning_for(self, pod: str) -> str | None:
        """Some troubles, such as a volume that will not mount, are told only in events.

        One list serves every pod that is slow to start.
        """
        async with self._listing:
            if time.monotonic() - self._warnings_at >= _WARNINGS_SECONDS:
                self._warnings_at = time.monotonic()
                query = {"fieldSelector": "type=Warning,involvedObject.kind=Pod"}
                with contextlib.suppress(ApiRefusal, BackendUnavailable):
                    reply = await self.server.request(
                        "GET", self.server.path("events"), query=query
                    )
                    self._warnings = {
                        event["involvedObject"]["name"]: words_of(event)
                        for event in reply.body["items"]
                        if event.get("reason") != "FailedScheduling"  # which its record tells
                    }
        return self._warnings.get(pod)

    async def delete_pod(self, name: str) -> None:
        """At once, even if its node is lost. Returns when the watch has seen it go."""
        path, body = self.server.path("pods", name), {"gracePeriodSeconds": 0}
        with self.watch.following(name) as pod:
            try:
                await self.server.request("DELETE", path, body, patience=_DELETION_PATIENCE)
            except ApiRefusal as refusal:
                if refusal.status != NOT_FOUND:
                    raise
            deadline = time.monotonic() + _DELETION_PATIENCE
            while pod.record and not pod.gone and time.monotonic() < deadline:
                await pod.change(deadline - time.monotonic())

    async def aclose(self) -> None:
        await self.background.close()
        await self.server.aclose()
        self.threads.shutdown(wait=False)
