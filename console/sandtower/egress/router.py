"""Decides where a request may go, and connects to exactly that place."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn, Protocol

import h11

from sandtower.core.hosts import Address, is_loopback, join_host
from sandtower.egress.addresses import Resolver, is_public
from sandtower.egress.frames import LARGEST_BODY
from sandtower.egress.link import RelayLink, RelayStream
from sandtower.egress.messages import Destination, Headers, HttpPeer, Rejection
from sandtower.egress.pipes import Pipe, SocketPipe, alongside
from sandtower.egress.traffic import Traffic
from sandtower.egress.upstream import Upstream, find_upstream

_LOOKUP_TIMEOUT = 20.0
_LOOKUP_TIMEOUT_BEHIND_PROXY = 3.0  # such a host often has no DNS for outside names
_CONNECT_TIMEOUT = 20.0
_CONNECT_TIMEOUT_WITH_MORE_TO_TRY = 4.0
_HELD_AFTER = 1.0


class HostPolicy(Protocol):
    """Hosts arrive in their normal form, as `core.hosts` gives it."""

    async def admit(self, host: str, port: int) -> str | None:
        """None admits, and text is the refusal. Asked for each request, before any lookup.

        It may wait for a person, and is cancelled if the client stops waiting.
        """

    def listed(self, address: str, port: int) -> bool:
        """Whether this very address and port is allowed, as one that is not public must be."""

    def blocked(self, host: str, port: int, reason: str, not_public: bool) -> None:
        """Told of every refusal. With `not_public`, the host passed but its address did not."""


@dataclass(frozen=True)
class Route:
    """An open way to a destination."""

    pipe: Pipe
    proxy: Headers | None = None  # set if an upstream proxy takes the request, with these headers
    early: bytes = b""  # what a tunnel's far end has already sent


class Router:
    """Asks one task's policy about each destination, and opens a route to those that pass."""

    def __init__(self, policy: HostPolicy, environ: Mapping[str, str], resolver: Resolver) -> None:
        self.traffic = Traffic()
        self._policy = policy
        self._environ = environ
        self._resolver = resolver

    @asynccontextmanager
    async def route(
        self, target: Destination, link: RelayLink, client: RelayStream
    ) -> AsyncIterator[Route]:
        """Raises Rejection if the target may not or cannot be reached."""
        # Loopback is the sandbox's own wherever it has a server. Such traffic never leaves it.
        if is_loopback(target.host) and (own := await link.dial(target.port)):
            try:
                yield Route(own)
            finally:
                own.close()
            return
        await alongside(self._admit(target), _give_up_with(client))
        upstream = None if is_loopback(target.host) else find_upstream(self._environ, target)
        addresses = await self._checked_addresses(target, upstream)
        with self.traffic.connection(target.host, target.port) as meter:
            if upstream:
                addresses = await self._resolver.resolve(upstream.host, _LOOKUP_TIMEOUT)
            pipe = await _connect(addresses, upstream or target)
            try:
                route = await _through(upstream, pipe, target) if upstream else Route(pipe)
                pipe.meter = meter
                yield route
            finally:
                pipe.abort()

    async def _admit(self, target: Destination) -> None:
        refusal = await self._policy.admit(target.host, target.port)
        if refusal is not None:
            self._refuse(target, refusal)

    async def _checked_addresses(
        self, target: Destination, upstream: Upstream | None
    ) -> list[Address]:
        timeout = _LOOKUP_TIMEOUT_BEHIND_PROXY if upstream else _LOOKUP_TIMEOUT
        found = await self._resolver.resolve(target.host, timeout)
        allowed = [a for a in found if is_public(a) or self._policy.listed(str(a), target.port)]
        # An upstream proxy picks the address itself, so there every one of them must pass.
        if len(allowed) < len(found) and (upstream or not allowed):
            near = join_host(str(next(a for a in found if a not in allowed)), target.port)
            reason = f"it is not a public address; to reach it, allow {near} itself"
            self._refuse(target, reason, not_public=True)
        return allowed

    def _refuse(self, target: Destination, reason: str, not_public: bool = False) -> NoReturn:
        self._policy.blocked(target.host, target.port, reason, not_public)
        own = " (No server in the sandbox listens there.)" if is_loopback(target.host) else ""
        raise Rejection(403, f"{target} is blocked: {reason}{own}")


async def _give_up_with(client: RelayStream) -> None:
    """A request whose client left while it was held must not be sent when it is approved."""
    await asyncio.sleep(_HELD_AFTER)  # some clients close their half as soon as they have asked
    await client.hung_up.wait()
    raise ConnectionResetError


async def _connect(addresses: Sequence[Address], to: Destination | Upstream) -> SocketPipe:
    name = "the host's upstream proxy" if isinstance(to, Upstream) else str(to)
    cause = "its name was not found"
    for address in addresses:
        is_last = address == addresses[-1]
        timeout = _CONNECT_TIMEOUT if is_last else _CONNECT_TIMEOUT_WITH_MORE_TO_TRY
        try:
            async with asyncio.timeout(timeout):
                return await _open(address, to)
        except ssl.SSLError as error:
            cause = f"TLS failed ({error.reason})"
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "it did not answer"
    raise Rejection(502, f"Cannot reach {name}: {cause}.")


async def _open(address: Address, to: Destination | Upstream) -> SocketPipe:
    tls = name = None
    if isinstance(to, Upstream) and to.tls:
        tls = await asyncio.to_thread(ssl.create_default_context, cafile=to.ca_file)
        name = to.host
    streams = await asyncio.open_connection(
        str(address), to.port, limit=LARGEST_BODY, ssl=tls, server_hostname=name
    )
    return SocketPipe(*streams)


async def _through(upstream: Upstream, pipe: Pipe, target: Destination) -> Route:
    if target.path is not None:
        return Route(pipe, proxy=upstream.headers)
    proxy = HttpPeer(h11.CLIENT, pipe)
    headers = [(b"Host", str(target).encode()), *upstream.headers]
    request = h11.Request(method="CONNECT", target=str(target), headers=headers)
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            await proxy.send(request, h11.EndOfMessage())
            while not isinstance(response := await proxy.receive(), h11.Response):
                pass
    except (OSError, h11.ProtocolError):
        raise Rejection(502, "The host's upstream proxy gave no usable answer.") from None
    if response.status_code >= 300:
        raise Rejection(502, f"The host's upstream proxy answered {response.status_code}.")
    return Route(pipe, early=proxy.state.trailing_data[0])
