"""Calls to one namespace of an API server, in plain JSON."""

import asyncio
import contextlib
import json
import math
import random
import re
import time
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote

import aiohttp

from sandtower.core.errors import BackendUnavailable
from sandtower.core.text import one_line
from sandtower.sandbox.api import Target
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.credentials import ClusterCredentials
from sandtower.sandbox.backends.kubernetes.access.streams import PROTOCOL, ExecStream
from sandtower.sandbox.backends.kubernetes.access.transport import (
    ClusterLogin,
    UnwantedAnswer,
    explain_failure,
)

AT_ONCE = 16
TRY_SECONDS = 30.0
URGENT_TRY_SECONDS = 8.0  # short enough to try a renewal again before the tether runs out
WATCH_SECONDS = 120
WATCH_GRACE_SECONDS = 15.0
FIRST_PAUSE = 0.25
WAKING_SECONDS = 8.0  # a server that has just started refuses all until it has read its roles

_LONGEST_PAUSE = 4.0
_LONGEST_RETRY_AFTER = 300.0
_GROUPS = {
    "pods": "/api/v1",
    "events": "/api/v1",
    "resourcequotas": "/api/v1",
    "jobs": "/apis/batch/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "networkpolicies": "/apis/networking.k8s.io/v1",
}

_Result = TypeVar("_Result")
_Call = Callable[[ClusterLogin], Awaitable[_Result]]


class ApiRefusal(Exception):
    """The server understood a call and said no. `reason` is a word such as `NotFound`."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(status, reason, message)
        self.status = status
        self.reason = reason
        self.message = one_line(message, 1000)

    def __str__(self) -> str:
        return self.message


class ApiReply(NamedTuple):
    """The answer to a call, and the time on the server's clock, in seconds since the epoch."""

    body: dict[str, Any]
    date: float


class _LoginRefused(BackendUnavailable):
    """Even fresh credentials were refused, so patience cannot help."""


class ApiServer:
    """A connection to a cluster. It logs in, tries again, and slows down when it is asked to."""

    def __init__(self, address: ClusterAddress) -> None:
        self.address = address.server
        self.namespace = address.namespace
        self.version = ""
        self.minor = 0
        self._credentials = ClusterCredentials(address)
        self._calls = asyncio.Semaphore(AT_ONCE)
        self._handshakes = asyncio.Semaphore(AT_ONCE)
        self._quiet_until = 0.0
        self._failed_at = -math.inf
        self._chores: set[asyncio.Task[None]] = set()
        self._watches: weakref.WeakSet[aiohttp.ClientResponse] = weakref.WeakSet()
        self._closed = False

    @classmethod
    async def connect(cls, target: Target) -> Self:
        server = cls(ClusterAddress.model_validate(target.options))
        try:
            await server._read_version()
        except BaseException:
            await server.aclose()
            raise
        return server

    def adopt(self, target: Target) -> None:
        """Use the credentials of a later client of this server, from the next refresh on."""
        address = ClusterAddress.model_validate(target.options)
        if address.server == self.address:
            self._credentials.address = address

    def path(self, kind: str, name: str = "") -> str:
        collection = f"{_GROUPS[kind]}/namespaces/{self.namespace}/{kind}"
        return f"{collection}/{quote(name, safe='')}" if name else collection

    async def request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        query: Mapping[str, str | int] = {},
        patience: float = 0.0,
        urgent: bool = False,
    ) -> ApiReply:
        """No answer, or a 5xx, is tried again for `patience` seconds after the first.

        A try whose answer was lost may have worked, so a POST can meet its own object as a 409.
        """
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else aiohttp.JsonPayload(body, content_type=kind)

        async def call(login: ClusterLogin) -> ApiReply:
            async with login.session.request(
                method, self.address + path, params=query, data=data, **login.options
            ) as response:
                return ApiReply(self._parse(await response.read()), _server_time(response))

        pause, deadline = FIRST_PAUSE, None
        while True:
            try:
                return await self._try(call, None if urgent else self._calls, urgent)
            except BackendUnavailable as error:
                deadline = deadline or time.monotonic() + patience
                left = deadline - time.monotonic()
                if left <= 0 or self._closed or isinstance(error, _LoginRefused):
                    raise
            await asyncio.sleep(min(left, pause * random.uniform(0.5, 1)))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def create(self, kind: str, record: Mapping[str, Any], patience: float) -> ApiReply:
        """Its name must be new, so that one which exists comes from a try whose answer was lost."""
        try:
            return await self.request("POST", self.path(kind), record, patience=patience)
        except ApiRefusal as refusal:
            if refusal.reason != "AlreadyExists":
                raise
        path = self.path(kind, record["metadata"]["name"])
        return await self.request("GET", path, patience=patience)

    async def watch(
        self, path: str, query: Mapping[str, str | int]
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The events of one watch. A caller that stops early should use `contextlib.aclosing`."""
        params = {"watch": "true", "timeoutSeconds": WATCH_SECONDS, **query}

        async def call(login: ClusterLogin) -> aiohttp.ClientResponse:
            return await login.session.get(self.address + path, params=params, **login.options)

        # The server ends a watch on time, so a longer silence is a cut that nobody announced.
        silence = int(str(params["timeoutSeconds"])) + WATCH_GRACE_SECONDS
        with contextlib.closing(await self._try(call, None)) as response:
            self._watches.add(response)
            rest = b""
            while data := await self._read_some(response, silence):
                *lines, rest = (rest + data).split(b"\n")
                for line in filter(bytes.strip, lines):
                    yield self._event(line)
            if rest.strip():
                raise explain_failure(EOFError(), self.address)

    async def execute(self, pod: str, container: str, argv: Sequence[str]) -> ExecStream:
        """Start a process. Its command is in the URL, and so in the cluster's audit log."""
        url = f"{self.address}{self.path('pods', pod)}/exec"
        params = [("container", container), *(("command", word) for word in argv)]
        params += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]

        async def call(login: ClusterLogin) -> ExecStream:
            websocket = await login.session.ws_connect(
                url, params=params, protocols=[PROTOCOL], compress=0, **login.options
            )
            stream = ExecStream(websocket, self._chores)
            if websocket.protocol != PROTOCOL:
                stream.close()
                raise BackendUnavailable(
                    f"The cluster at {self.address} does not speak {PROTOCOL}. "
                    "Check that it, and any proxy in front of it, is of Kubernetes 1.30 or later."
                )
            return stream

        return await self._try(call, self._handshakes)

    async def aclose(self) -> None:
        """This ends every watch and stream too."""
        self._closed = True
        for response in list(self._watches):  # A session's close does not wake their readers.
            response.close()
        await self._credentials.aclose()
        await asyncio.gather(*self._chores, return_exceptions=True)

    async def _read_version(self) -> None:
        try:
            reply = await self.request("GET", "/version")
        except ApiRefusal as refusal:
            raise BackendUnavailable(
                f"The server at {self.address} would not tell its version ({refusal.status}: "
                f"{one_line(refusal.message)}). Check the kubeconfig's server and user."
            ) from None
        # The field `minor` is not a number on every cluster, as in "34+".
        self.version = one_line(str(reply.body.get("gitVersion")))
        found = re.match(r"v?\d+\.(\d+)", self.version)
        if found is None:
            raise self._not_kubernetes()
        self.minor = int(found[1])

    async def _try(
        self, call: _Call[_Result], slots: asyncio.Semaphore | None, urgent: bool = False
    ) -> _Result:
        """One try, which outlasts any number of 429s and one 401."""
        refreshed = False
        while True:
            async with slots or contextlib.nullcontext():
                if not urgent:
                    await self._wait_for_quiet()
                self._check_open()
                login = await self._credentials.current()
                self._check_open()
                try:
                    async with asyncio.timeout(URGENT_TRY_SECONDS if urgent else TRY_SECONDS):
                        return await call(login)
                except (aiohttp.ClientError, OSError) as error:
                    self._failed_at = time.monotonic()
                    raise explain_failure(error, self.address) from None
                except UnwantedAnswer as error:
                    answer = error
            if answer.status == 429:
                await asyncio.sleep(self._hold_back(answer.retry_after))
            elif answer.status == 401 and not refreshed:
                self._credentials.refuse(login)
                refreshed = True
            elif answer.status == 403 and time.monotonic() < self._failed_at + WAKING_SECONDS:
                await asyncio.sleep(FIRST_PAUSE)
            else:
                raise self._error(answer)

    def _check_open(self) -> None:
        if self._closed:
            raise BackendUnavailable(f"The connection to {self.address} has been closed.")

    async def _wait_for_quiet(self) -> None:
        while time.monotonic() < self._quiet_until:  # noqa: ASYNC110 - a later 429 moves the time
            await asyncio.sleep(self._quiet_until - time.monotonic())

    def _hold_back(self, retry_after: str) -> float:
        """Keep other calls back for as long as a 429 asks, and return those seconds."""
        seconds = float(retry_after) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after) else 1.0
        seconds = min(max(seconds, FIRST_PAUSE), _LONGEST_RETRY_AFTER)
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)
        return seconds

    def _error(self, answer: UnwantedAnswer) -> Exception:
        if answer.status == 401:
            return _LoginRefused(
                f"The cluster at {self.address} does not accept your credentials (401). "
                "Log in again, so that `kubectl get pods` works."
            )
        try:
            status = json.loads(answer.content)
            reason, message = str(status.get("reason", "")), str(status["message"])
        except (ValueError, LookupError, AttributeError):  # A proxy answers in its own words.
            reason, message = "", answer.content.decode(errors="replace")
        if 400 <= answer.status < 500:
            return ApiRefusal(answer.status, reason, message)
        return BackendUnavailable(
            f"The cluster at {self.address} answered {answer.status}: "
            f"{one_line(message, 400).rstrip('.')}. Try again, or ask whoever runs it."
        )

    async def _read_some(self, response: aiohttp.ClientResponse, seconds: float) -> bytes:
        try:
            async with asyncio.timeout(seconds):
                return await response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise explain_failure(error, self.address) from None

    def _event(self, line: bytes) -> dict[str, Any]:
        event = self._parse(line)
        if event.get("type") != "ERROR":
            return event
        status = event.get("object") or {}
        code = status.get("code", 500)
        if code == 429:
            self._hold_back(str((status.get("details") or {}).get("retryAfterSeconds", "")))
        raise ApiRefusal(code, status.get("reason", ""), status.get("message", "The watch failed."))

    def _parse(self, content: bytes) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(body := json.loads(content or b"{}"), dict):
                return body
        raise self._not_kubernetes()

    def _not_kubernetes(self) -> BackendUnavailable:
        return BackendUnavailable(
            f"What answers at {self.address} is not a Kubernetes API server. "
            "Check the kubeconfig's server, and any proxy or login page on the way."
        )


def _server_time(response: aiohttp.ClientResponse) -> float:
    try:
        return parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
    except ValueError:
        return time.time()
