"""Makes the code's TCP sockets, each bound to the loopback. Undoing that takes CAP_NET_RAW.

It runs as the keeper's user. It reads nothing of the caller's memory and never lets a call go on,
so there is no moment at which a caller could change what was checked.
"""

from __future__ import annotations

import _socket as socket
import errno
import fcntl
import os
import select
import struct

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTICE = struct.Struct("Q32xQ32x")  # of `seccomp_notif`: its id, and the call's second argument
_AND_SEND = 2
_CALLER_LEFT = (errno.ENOENT, errno.EINTR, errno.EINPROGRESS)  # it was interrupted or killed
# A connection that cannot leave gets no refusal, so it is given up after seconds and not minutes.
# Any fewer would fail the callers of a busy server on the loopback, whose full queue drops theirs.
_SYN_RETRIES = 3


def serve(listener: int) -> None:
    """Until no process has the filter. Should it fail sooner, each call fails with ENOSYS."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while not waiting.poll()[0][1] & (select.POLLHUP | select.POLLNVAL):
            try:
                notice = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size))
                _answer(listener, *_NOTICE.unpack(notice))
            except OSError as error:
                if error.errno not in _CALLER_LEFT:
                    raise
    finally:
        os.close(listener)


def _answer(listener: int, notice: int, kind: int) -> None:
    try:
        made = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        try:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, _SYN_RETRIES)
            made.setblocking(not kind & socket.SOCK_NONBLOCK)
            flags = kind & socket.SOCK_CLOEXEC
            gift = struct.pack("QIIII", notice, _AND_SEND, made.fileno(), 0, flags)
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, gift)
        finally:
            made.close()
    except OSError as error:  # as when the caller has all the descriptors that it may
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", notice, 0, -(error.errno or 1), 0))
