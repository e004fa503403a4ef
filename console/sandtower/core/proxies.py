"""The proxy and certificate variables, for the model's calls and a sandbox's traffic alike."""

import contextlib
import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from sandtower.core.errors import UsageError
from sandtower.core.hosts import as_address, parse_pattern

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CERTIFICATE_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE_FOLDER = "SSL_CERT_DIR"


class ProxySetting(NamedTuple):
    """A proxy's URL, and the variable that names it."""

    variable: str  # in lower case
    url: str


class Certificates(NamedTuple):
    """Where the variables say that the trusted certificates are."""

    file: str | None
    folder: str | None


def is_connection_variable(name: str) -> bool:
    """Whether a variable tells programs which proxy to use, or which certificates to trust."""
    return name.lower() in _PROXY_VARIABLES or name in (*_CERTIFICATE_FILES, _CERTIFICATE_FOLDER)


def variables_for_proxy(url: str) -> dict[str, str]:
    """The variables that send all of a program's HTTP and HTTPS through one proxy."""
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": ""}
    return lower | {name.upper(): value for name, value in lower.items()}


def find_certificates(environ: Mapping[str, str]) -> Certificates:
    files = [environ[name] for name in _CERTIFICATE_FILES if environ.get(name)]
    return Certificates(files[0] if files else None, environ.get(_CERTIFICATE_FOLDER) or None)


def named_proxy(environ: Mapping[str, str], scheme: str) -> ProxySetting | None:
    """The proxy for `http` or `https`, whatever the host."""
    for name in (f"{scheme}_proxy", "all_proxy"):
        if url := _variable(environ, name):
            return ProxySetting(name, url if "://" in url else f"http://{url}")
    return None


def find_proxy(
    environ: Mapping[str, str], scheme: str, host: str, port: int
) -> ProxySetting | None:
    """The proxy that the variables name for a host in its normal form, unless it is exempt."""
    exceptions = _variable(environ, "no_proxy").replace(",", " ").split()
    proxy = named_proxy(environ, scheme)
    if proxy is None or any(_exempts(entry, host, port) for entry in exceptions):
        return None
    return proxy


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
