"""Looking up names, and telling the public internet from everything nearer."""

import asyncio
import contextlib
import ipaddress
import socket
import threading
from collections.abc import Callable

from sandtower.core.hosts import Address, as_address, is_loopback, normal_host

Lookup = Callable[[str], list[str]]

_LOOKUPS_AT_ONCE = 8
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Ranges that some or all versions of Python count as global.
_NOT_PUBLIC = tuple(
    ipaddress.ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's platform services
        "192.0.0.0/24",
        "192.88.99.0/24",
        "2001::/23",
        "2002::/16",  # 6to4, which wraps any IPv4 address
    )
)


def is_public(address: Address) -> bool:
    if address in _NAT64:
        return is_public(ipaddress.IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


def system_lookup(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Resolver:
    """One task's lookups, on threads of their own.

    A lookup cannot be cancelled, so in any shared pool a task's slow names would hold up others.
    """

    def __init__(self, lookup: Lookup = system_lookup) -> None:
        self._lookup = lookup
        self._turns = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def resolve(self, host: str, timeout: float) -> list[Address]:  # noqa: ASYNC109
        """No addresses if the name is unknown, or the answer late."""
        if (address := as_address(host)) is not None:
            return [address]
        found = ["127.0.0.1", "::1"] if is_loopback(host) else []
        if not found:
            with contextlib.suppress(TimeoutError):
                found = await asyncio.wait_for(self._in_thread(host), timeout)
        unique = dict.fromkeys(normal_host(text.partition("%")[0]) for text in found)
        return [ipaddress.ip_address(text) for text in unique]

    async def _in_thread(self, host: str) -> list[str]:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[list[str]] = loop.create_future()

        def finish(found: list[str]) -> None:
            self._turns.release()
            if not answer.done():
                answer.set_result(found)

        def look() -> None:
            try:
                found = self._lookup(host)
            except (OSError, UnicodeError):
                found = []
            with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
                loop.call_soon_threadsafe(finish, found)

        await self._turns.acquire()
        threading.Thread(target=look, name="dns", daemon=True).start()
        return await answer
