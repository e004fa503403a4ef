"""Messages between a pod's own programs: a Python literal, with some descriptors."""

from __future__ import annotations

import _socket as socket  # `socket` takes longer to import than these programs take to start
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_LARGEST = 128 << 10
_MOST_DESCRIPTORS = 3


def mailbox(descriptor: int | None = None) -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, descriptor)


def post(to: socket.socket, message: object, descriptors: Sequence[int] = ()) -> None:
    rights = struct.pack(f"{len(descriptors)}i", *descriptors)
    to.sendmsg([ascii(message).encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])


def collect(box: socket.socket) -> tuple[Any, list[int]]:
    """The message is None once the other end has gone. That end must be trusted."""
    room = socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS)
    try:
        data, extras, _, _ = box.recvmsg(_LARGEST, room, socket.MSG_CMSG_CLOEXEC)
    except ConnectionError:
        return None, []
    descriptors = [number for extra in extras for (number,) in struct.iter_unpack("i", extra[2])]
    return (eval(data) if data else None), descriptors


def close_all(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
