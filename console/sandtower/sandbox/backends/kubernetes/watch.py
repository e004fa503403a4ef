"""One watch on all of Sandtower's pods in the namespace, which everything else reads from."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import NoReturn

from sandtower.core.errors import SandtowerError
from sandtower.core.racing import Background, first_of
from sandtower.sandbox.backends.kubernetes.access.refusals import explain
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiServer
from sandtower.sandbox.backends.kubernetes.manifest import MANAGED, Json

_SELECTOR = {"labelSelector": ",".join(f"{key}={value}" for key, value in MANAGED.items())}
_PAGE = 500
_TOO_OLD = 410
_NEWS_SECONDS = 10.0  # after which a watch that has not told of a new pod counts as cut
_PAUSES = (0.1, 0.5, 1.0, 1.0, 2.0)  # between tries, of which the last repeats


class FollowedPod:
    """The latest that is known of one pod. Its record stays when the pod has gone."""

    def __init__(self) -> None:
        self.record: Json = {}
        self.gone = False
        self.seen_going = False  # if not, it went while the watch was cut
        self._changed = asyncio.Event()

    def update(self, record: Json, gone: bool = False, seen_going: bool = False) -> None:
        self.record, self.gone, self.seen_going = record, gone, seen_going
        self._changed.set()
        self._changed = asyncio.Event()

    async def change(self, seconds: float | None = None) -> None:
        """Wait for the next, or for this long."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()


class PodWatch:
    """Starts when it is first needed, and catches up by itself after a cut."""

    def __init__(self, server: ApiServer, background: Background) -> None:
        self.deletion = asyncio.Event()  # set and replaced at each
        self._server = server
        self._background = background
        self._pods: dict[str, Json] = {}
        self._followed: dict[str, list[FollowedPod]] = {}
        self._started = self._has_listed = False
        self._tried, self._working = asyncio.Event(), asyncio.Event()
        self._news_due: asyncio.TimerHandle | None = None
        self._deaf = asyncio.Event()
        self._version = ""  # from which to go on, or none if the pods must be listed
        self._fault: SandtowerError | None = None
        self._failing_since = 0.0

    async def pods(self, patience: float = 5.0) -> dict[str, Json]:
        """By name. A watch that has worked before gets `patience` seconds to work again."""
        if not self._started:
            self._started = True
            self._background.start(self._run())
        await self._tried.wait()
        if self._fault and self._has_listed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._working.wait(), patience)
        self.check(0)
        return self._pods

    def check(self, patience: float) -> None:
        """Raises if the watch has been failing for `patience` seconds."""
        if self._fault and time.monotonic() - self._failing_since >= patience:
            raise type(self._fault)(str(self._fault), self._fault.code)

    @contextlib.contextmanager
    def following(self, name: str) -> Iterator[FollowedPod]:
        pod = FollowedPod()
        pod.record = self._pods.get(name, {})
        self._followed.setdefault(name, []).append(pod)
        try:
            yield pod
        finally:
            self._followed[name].remove(pod)
            if not self._followed[name]:
                del self._followed[name]

    def note_created(self, record: Json) -> None:
        """The watch may tell of it later, or may already have."""
        followers = self._followed[record["metadata"]["name"]]
        if not followers[0].record:
            self._put(record)
            # A connection can die with no word, as in a closed laptop. Now there must be news.
            loop = asyncio.get_running_loop()
            self._news_due = self._news_due or loop.call_later(_NEWS_SECONDS, self._deaf.set)

    async def _run(self) -> NoReturn:
        failures = 0
        while True:
            try:
                if not self._version:
                    await self._list()
                await first_of(self._follow(), self._deaf.wait())
                if self._deaf.is_set():
                    self._version = ""
            except ApiRefusal as refusal:
                self._version = ""
                if refusal.status != _TOO_OLD:
                    self._note_fault(explain(refusal, "list pods"))
            except SandtowerError as error:
                self._version = ""  # a list shows at once that the server is back
                self._note_fault(error)
            failures = min(failures + 1, len(_PAUSES) - 1) if self._fault else 0
            await asyncio.sleep(_PAUSES[failures])

    async def _list(self) -> None:
        known, page = set(self._pods), ""
        listed: dict[str, Json] = {}
        while True:
            query = {**_SELECTOR, "limit": str(_PAGE), "continue": page}
            body = (await self._server.request("GET", self._server.path("pods"), query=query)).body
            listed |= {record["metadata"]["name"]: record for record in body["items"]}
            if not (page := body["metadata"].get("continue", "")):
                break
        for name in known.intersection(self._pods).difference(listed):
            self._drop(self._pods[name], seen=False)
        for record in listed.values():
            self._put(record)
        self._version, self._fault = body["metadata"]["resourceVersion"], None
        self._has_listed = True
        self._note_news()
        self._working.set()
        self._tried.set()

    async def _follow(self) -> None:
        query = {**_SELECTOR, "resourceVersion": self._version, "allowWatchBookmarks": "true"}
        async for event in self._server.watch(self._server.path("pods"), query):
            self._note_news()
            record = event["object"]
            self._version = record["metadata"]["resourceVersion"]
            if event["type"] == "DELETED":
                self._drop(record, seen=True)
            elif event["type"] != "BOOKMARK":
                self._put(record)

    def _note_news(self) -> None:
        self._deaf.clear()
        if self._news_due:
            self._news_due.cancel()
            self._news_due = None

    def _put(self, record: Json) -> None:
        record["metadata"].pop("managedFields", None)  # large, and of no use here
        name = record["metadata"]["name"]
        self._pods[name] = record
        for pod in self._followed.get(name, ()):
            pod.update(record)

    def _drop(self, record: Json, seen: bool) -> None:
        name = record["metadata"]["name"]
        self._pods.pop(name, None)
        for pod in self._followed.get(name, ()):
            pod.update(record, gone=True, seen_going=seen)
        self.deletion.set()
        self.deletion = asyncio.Event()

    def _note_fault(self, fault: SandtowerError) -> None:
        if self._fault is None:
            self._failing_since = time.monotonic()
        self._fault = fault
        self._working.clear()
        self._tried.set()
