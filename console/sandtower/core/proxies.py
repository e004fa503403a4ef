"""Reading the proxy variables, for the model's calls and for a sandbox's traffic alike."""

import contextlib
import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from sandtower.core.errors import UsageError
from sandtower.core.hosts import as_address, parse_pattern


class ProxySetting(NamedTuple):
    variable: str  # in lower case
    url: str


def find_proxy(
    environ: Mapping[str, str], scheme: str, host: str, port: int
) -> ProxySetting | None:
    """The proxy that the variables name for a host in its normal form, unless it is exempt."""
    for name in (f"{scheme}_proxy", "all_proxy"):
        if url := _variable(environ, name):
            exceptions = _variable(environ, "no_proxy").replace(",", " ").split()
            if any(_exempts(entry, host, port) for entry in exceptions):
                return None
            return ProxySetting(name, url if "://" in url else f"http://{url}")
    return None


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name, environ.get(name.upper(), "")).strip()


def _exempts(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, a range of addresses, or a host with all names below it."""
    if entry == "*":
        return True
    with contextlib.suppress(ValueError):
        network, address = ipaddress.ip_network(entry, strict=False), as_address(host)
        return address is not None and address in network
    try:
        pattern = parse_pattern(entry.lstrip("*."))
    except UsageError:
        return False
    return f".{host}".endswith(f".{pattern.host}") and pattern.port in (None, port)
