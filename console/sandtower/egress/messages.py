"""HTTP as a proxy reads and rewrites it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import h11

from sandtower.core.errors import UsageError
from sandtower.core.hosts import join_host, split_host
from sandtower.egress.pipes import Pipe

Headers = list[tuple[bytes, bytes]]

_LARGEST_HEAD = 64 * 1024
_HTTP_URL = re.compile(r"http://(?:[^/?#\\]*@)?([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE)
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_ONE_HOP = frozenset(
    {
        b"connection",
        b"host",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"upgrade",
    }
)


class Rejection(Exception):
    """The proxy answers a request itself, with this status and text."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


@dataclass(frozen=True)
class Destination:
    """The host and port that a request is for."""

    host: str
    port: int
    path: str | None = None  # None for a tunnel

    def __str__(self) -> str:
        return join_host(self.host, self.port)

    @property
    def authority(self) -> str:
        return join_host(self.host, None if self.port == 80 else self.port)


class HttpPeer:
    """One side of an HTTP/1.1 conversation."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], pipe: Pipe) -> None:
        self.state = h11.Connection(role, _LARGEST_HEAD)
        self.pipe = pipe

    async def receive(self) -> h11.Event:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(await self.pipe.read())
        assert isinstance(event, h11.Event), "nothing is read while the peer must wait"
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.pipe.write(b"".join(self.state.send(event) or b"" for event in events))


def read_target(request: h11.Request) -> Destination:
    """Where a request goes. Only its first line counts, and never a Host header."""
    text = request.target.decode("latin-1")
    try:
        if request.method == b"CONNECT":
            return Destination(*split_host(text))
        if url := _HTTP_URL.fullmatch(text):
            return Destination(*split_host(url[1], 80), "/" + url[2].removeprefix("/"))
    except UsageError as error:
        raise Rejection(400, str(error)) from None
    raise Rejection(400, "This is a proxy. Ask it for a whole http:// URL, or use CONNECT.")


def forwarded_headers(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """The headers that are meant for the far end, with the body's length stated only once."""
    pairs = [(name.lower(), name, value) for name, value in headers]
    dropped = set(_ONE_HOP)
    for key, _, value in pairs:
        if key == b"connection":
            dropped |= {word.strip() for word in value.lower().split(b",")} - _FRAMING
        elif key == b"transfer-encoding":
            dropped.add(b"content-length")
    return [(name, value) for key, name, value in pairs if key not in dropped]


def forwarded_request(
    request: h11.Request, target: Destination, proxy: Headers | None
) -> h11.Request:
    """The request for the host itself, or for an upstream proxy that wants these headers."""
    start = "" if proxy is None else f"http://{target.authority}"
    headers = [
        (b"Host", target.authority.encode()),
        *forwarded_headers(request.headers.raw_items()),
        *(proxy or ()),
        (b"Connection", b"close"),
    ]
    return h11.Request(method=request.method, target=f"{start}{target.path}", headers=headers)


def answer(rejection: Rejection, with_body: bool) -> list[h11.Event]:
    # The text is the reason phrase too, which is all that most clients show of a failed CONNECT.
    text = re.sub(r"[^ -~]", "?", f"Sandtower: {rejection}").encode()
    body = text + b"\n"
    headers = [
        ("Content-Type", "text/plain"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    head = h11.Response(status_code=rejection.status, reason=text, headers=headers)
    return [head, *([h11.Data(body)] if with_body else []), h11.EndOfMessage()]
