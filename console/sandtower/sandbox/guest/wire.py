"""Requests in on stdin, one Python literal to a line. Frames of JSON or output out on stdout."""

from __future__ import annotations

import os

from sandtower.sandbox.guest.layout import REPLY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from json.encoder import encode_basestring_ascii as quote
else:
    try:
        from _json import encode_basestring_ascii as quote
    except ImportError:
        from json.encoder import encode_basestring_ascii as quote


def to_json(value: object) -> str:
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, dict):
        return "{" + ",".join(quote(str(k)) + ":" + to_json(v) for k, v in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(to_json, value)) + "]"
    return "null" if value is None else str(value).lower()


def send(kind: int, payload: bytes) -> None:
    frame = bytes((kind, 0, 0, 0)) + len(payload).to_bytes(4, "big") + payload
    try:
        while frame:
            frame = frame[os.write(1, frame) :]
    except BrokenPipeError:
        pass  # The host has gone, which the end of stdin will tell.


def tell(kind: int, value: object) -> None:
    send(kind, to_json(value).encode())


class Requests:
    """Reads the host's requests from stdin, and answers each in turn."""

    def __init__(self, handlers: Mapping[str, Callable[..., object]]) -> None:
        self._handlers = handlers
        self._unfinished = b""

    def serve(self) -> bool:
        """Answer what has arrived. False once the host has hung up."""
        data = os.read(0, 1 << 16)
        self._unfinished += data
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for line in lines:
                name, arguments = eval(line)
                try:
                    tell(REPLY, {"value": self._handlers[name](*arguments)})
                except (OSError, ValueError) as error:
                    tell(REPLY, {"error": getattr(error, "strerror", None) or str(error)})
        return bool(data)
