"""Host names and addresses in one spelling, and the patterns that allow or deny them."""

import functools
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

import idna

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

WEB_PORTS = (80, 443)

_LONGEST_NAME = 253
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
_AUTHORITY = re.compile(r"(\[[^\]]*:[^\]]*\]|[^:\[\]]*)(?::([^:]*))?")
_URL = re.compile(r"(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#]*@)?([^/?#]*)", re.IGNORECASE)
_FORMS = "Write it like example.com, *.example.com or example.com:8443."


@dataclass(frozen=True)
class HostPattern:
    """An entry of an allowlist or a rule, such as `*.example.com:8443`."""

    host: str
    port: int | None = None
    wildcard: bool = False  # every name below `host`, and not `host` itself

    def __str__(self) -> str:
        return ("*." if self.wildcard else "") + join_host(self.host, self.port)

    def covers(self, host: str, port: int, any_port: bool = False) -> bool:
        """`host` must be in its normal form."""
        named = host.endswith(f".{self.host}") if self.wildcard else host == self.host
        if self.port is None:
            return named and (any_port or port in WEB_PORTS)
        return named and port == self.port


@functools.lru_cache(maxsize=1024)
def parse_pattern(text: str) -> HostPattern:
    text = text.strip()
    if re.search(r"[/?#@]", text):
        raise _not_a_pattern(text)
    wildcard = text.startswith("*.")
    written, port = _split(text.removeprefix("*."))
    if "*" in written:
        raise UsageError(f"{_quote(text)} has a * that is not followed by a domain. {_FORMS}")
    host = normal_host(written)
    if as_address(host) is not None:
        if wildcard:
            raise UsageError(f"{_quote(text)} puts a wildcard before an address. {_FORMS}")
        # Few who write 8000 or 010.0.0.1 mean 0.0.31.64 or 8.0.0.1.
        if ":" not in written and written.removesuffix(".") != host:
            raise UsageError(
                f"{_quote(text)} would mean the address {host}. "
                "Write an address as four decimal numbers, like 127.0.0.1:8000."
            )
    return HostPattern(host, port, wildcard)


def matches(patterns: Iterable[str], host: str, port: int, *, any_port: bool = False) -> bool:
    """A pattern with no port covers 80 and 443, or with `any_port`, as deny rules need, all."""
    try:
        host = normal_host(host)
    except UsageError:
        return False
    return any(parse_pattern(pattern).covers(host, port, any_port) for pattern in patterns)


def join_host(host: str, port: int | None) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port is None else f"{name}:{port}"


def split_host(text: str, default_port: int | None = None) -> tuple[str, int]:
    """The host, in its normal form, and the port of HOST:PORT."""
    host, port = _split(text)
    port = port or default_port
    if port is None:
        raise UsageError(f"{_quote(text)} has no port. Write it like example.com:443.")
    return normal_host(host), port


def normal_host(text: str) -> str:
    """Lower case ASCII with no final dot, and each address in its one usual spelling."""
    try:
        return _normal_ipv6(text) if ":" in text else _normal_name(text)
    except ValueError:
        raise UsageError(f"{_quote(text)} is not a host name or an address. {_FORMS}") from None


def as_address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Whether a host in its normal form means "this machine" without any lookup."""
    if (address := as_address(host)) is not None:
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def _split(text: str) -> tuple[str, int | None]:
    match = _AUTHORITY.fullmatch(text)
    if not match:
        return text, None  # an IPv6 address without brackets, or nonsense
    host, port = match.groups()
    if port is None:
        return host, None
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise UsageError(f"The port in {_quote(text)} must be a number from 1 to 65535.")
    return host, int(port)


def _normal_ipv6(text: str) -> str:
    bracketed = text.startswith("[") and text.endswith("]")
    address = ipaddress.IPv6Address(text[1:-1] if bracketed else text)
    if address.scope_id:
        raise ValueError(text)
    return str(address.ipv4_mapped or address)


def _normal_name(text: str) -> str:
    if len(text) > _LONGEST_NAME + 1:
        raise ValueError(text)
    ascii_name = text if text.isascii() else idna.encode(text, uts46=True).decode()
    name = ascii_name.lower().removesuffix(".")
    labels = name.split(".")
    if _NUMBER.fullmatch(labels[-1]):
        return _normal_ipv4(labels)
    if len(name) > _LONGEST_NAME or not all(_LABEL.fullmatch(label) for label in labels):
        raise ValueError(text)
    return name


def _normal_ipv4(labels: list[str]) -> str:
    """Reads what a resolver would: `127.1`, `0x7f.0.0.1`, `0177.0.0.1` and `2130706433`."""
    if len(labels) > 4 or not all(_NUMBER.fullmatch(label) for label in labels):
        raise ValueError(labels)
    *first, last = map(_read_number, labels)
    room = 4 - len(first)
    if last >= 256**room:
        raise ValueError(labels)
    return str(ipaddress.IPv4Address(bytes(first) + last.to_bytes(room)))


def _read_number(label: str) -> int:
    if label.startswith("0x"):
        return int(label, 16)
    return int(label, 8 if label.startswith("0") else 10)


def _not_a_pattern(text: str) -> UsageError:
    if re.fullmatch(r"[0-9a-fA-F.:]+/[0-9]+", text):
        return UsageError(f"{_quote(text)} is a range of addresses. List each address by itself.")
    # Only the host is repeated, since the rest of a URL may hold a password.
    match = _URL.match(text)
    host = one_line(match[1], 80) if match and match[1] else "example.com"
    return UsageError(f"A host is wanted here, not a URL. Write just {host}")


def _quote(text: str) -> str:
    return f"'{one_line(text, 80)}'"
