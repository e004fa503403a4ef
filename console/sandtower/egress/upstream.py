"""The proxy that the host itself must use, as its environment names it."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from sandtower.core.errors import UsageError
from sandtower.core.hosts import normal_host
from sandtower.core.proxies import find_certificates, find_proxy
from sandtower.egress.messages import Destination, Headers, Rejection


@dataclass(frozen=True)
class Upstream:
    """A proxy that connections out of this machine must pass through."""

    host: str
    port: int
    tls: bool
    headers: Headers = field(repr=False)  # its credentials
    ca_file: str | None = None


def find_upstream(environ: Mapping[str, str], target: Destination) -> Upstream | None:
    plain = target.path is not None or target.port == 80
    found = find_proxy(environ, "http" if plain else "https", target.host, target.port)
    if found is None:
        return None
    return _parse(found.variable, found.url, find_certificates(environ).file)


def _parse(name: str, url: str, ca_file: str | None) -> Upstream:
    # The sandbox reads this text, so it never repeats the URL, which may hold a password.
    unusable = Rejection(502, f"The host's {name} is not an http:// or https:// proxy URL.")
    try:
        parts = urlsplit(url)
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
