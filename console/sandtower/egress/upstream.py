"""The proxy that the host itself must use, as its environment names it."""

import base64
import contextlib
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from sandtower.core.errors import UsageError
from sandtower.core.hosts import as_address, normal_host, parse_pattern
from sandtower.egress.messages import Headers, Rejection, Target


@dataclass(frozen=True)
class Upstream:
    host: str
    port: int
    tls: bool
    headers: Headers = field(repr=False)  # its credentials
    ca_file: str | None = None


def find_upstream(environ: Mapping[str, str], target: Target) -> Upstream | None:
    plain = target.path is not None or target.port == 80
    for name in ("http_proxy" if plain else "https_proxy", "all_proxy"):
        if url := _variable(environ, name):
            exceptions = _variable(environ, "no_proxy").replace(",", " ").split()
            if any(_exempts(entry, target) for entry in exceptions):
                return None
            return _parse(name, url, environ.get("SSL_CERT_FILE") or None)
    return None


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name, environ.get(name.upper(), "")).strip()


def _parse(name: str, url: str, ca_file: str | None) -> Upstream:
    # The sandbox reads this text, so it never repeats the URL, which may hold a password.
    unusable = Rejection(502, f"The host's {name} is not an http:// or https:// proxy URL.")
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = normal_host(parts.hostname or ""), parts.port
    except (ValueError, UsageError):
        raise unusable from None
    if parts.scheme not in ("http", "https"):
        raise unusable
    headers = []
    if parts.username is not None:
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    tls = parts.scheme == "https"
    return Upstream(host, port or (443 if tls else 80), tls, headers, ca_file)


def _exempts(entry: str, target: Target) -> bool:
    """An entry is `*`, a range of addresses, or a host with all names below it."""
    if entry == "*":
        return True
    with contextlib.suppress(ValueError):
        network, address = ipaddress.ip_network(entry, strict=False), as_address(target.host)
        return address is not None and address in network
    try:
        pattern = parse_pattern(entry.lstrip("*."))
    except UsageError:
        return False
    named = f".{target.host}".endswith(f".{pattern.host}")
    return named and pattern.port in (None, target.port)
