"""Runs in the sandbox: carries local connections over stdin and stdout, and decides nothing.

It must work in any image, so it keeps to one thread and the standard library of Python 3.8.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
from collections.abc import Callable

from sandtower.egress.frames import (
    CLOSE,
    CREDIT,
    DATA,
    DIAL,
    DOWNLOAD_WINDOW,
    EOF,
    LARGEST_BODY,
    MOST_CONNECTIONS,
    OPEN,
    READY,
    RESET,
    UPLOAD_WINDOW,
    Decoder,
    encode,
    encode_data,
)

_STDIN, _STDOUT = 0, 1
_CREDENTIALS = struct.Struct("iII")  # a process, its user and its group
_DIAL_TIMEOUT = 0.25  # loopback answers at once, unless the server's backlog is full


class LocalSocket:
    """One local connection, with the bytes that are on their way to it."""

    def __init__(self, number: int, sock: socket.socket) -> None:
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.number = number
        self.sock = sock
        self.undelivered = bytearray()
        self.uncredited = 0
        self.credit = UPLOAD_WINDOW
        self.reading = True
        self.ending = 0  # EOF or CLOSE, to be acted on once all is delivered

    def interest(self) -> int:
        wanted = select.POLLIN if self.reading and self.credit else 0
        return wanted | (select.POLLOUT if self.undelivered or self.ending else 0)


class Relay:
    """Turns a listener's connections into frames, and frames into connections."""

    def __init__(
        self,
        listener: socket.socket,
        port: int,
        most_connections: int,
        group_of: Callable[[int, int], int] | None = None,
    ) -> None:
        self.group_of = group_of
        listener.listen(1024)
        listener.setblocking(False)
        self.listener = listener
        self.port = port
        self.most_connections = most_connections
        self.connections: dict[int, LocalSocket] = {}
        self.next_number = 1
        self.decoder = Decoder()
        self.scratch = memoryview(bytearray(LARGEST_BODY))  # allocating one for each read is slow
        self.outbox = bytearray(encode(READY, 0, port))

    def run(self) -> None:
        """Returns when the supervisor closes the stream."""
        os.set_blocking(_STDOUT, False)
        while True:
            ready = self.wait()
            for connection in list(self.connections.values()):
                self.serve(connection, ready.get(connection.sock.fileno(), 0))
            if self.listener.fileno() in ready:
                self.accept()
            if _STDIN in ready:
                size = os.readv(_STDIN, [self.scratch])
                if not size:
                    return
                for frame in self.decoder.feed(self.scratch[:size]):
                    self.obey(*frame)
            if _STDOUT in ready:
                del self.outbox[: os.write(_STDOUT, self.outbox)]

    def wait(self) -> dict[int, int]:
        poll = select.poll()
        poll.register(_STDIN, select.POLLIN)
        if self.outbox:
            poll.register(_STDOUT, select.POLLOUT)
        # Past the limit, new connections wait in the kernel's backlog.
        if sum(number % 2 for number in self.connections) < self.most_connections:
            poll.register(self.listener, select.POLLIN)
        for connection in self.connections.values():
            if connection.interest():
                poll.register(connection.sock, connection.interest())
        return dict(poll.poll())

    def accept(self) -> None:
        try:
            self.add(self.next_number, self.listener.accept()[0])
        except OSError:
            return
        self.next_number += 2

    def add(self, number: int, sock: socket.socket) -> None:
        self.connections[number] = LocalSocket(number, sock)
        self.outbox += encode(OPEN, number, self.group_of_peer(sock))

    def group_of_peer(self, sock: socket.socket) -> int:
        if self.group_of is None or sock.family != socket.AF_UNIX:
            return 0
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, _, group_id = _CREDENTIALS.unpack(credentials)
        return self.group_of(pid, group_id)

    def obey(self, kind: int, number: int, value: int, body: bytes) -> None:
        connection = self.connections.get(number)
        if kind == DIAL:
            self.dial(number, value)
        elif connection is None:
            pass  # it broke while this frame was on its way
        elif kind == DATA:
            connection.undelivered += body
        elif kind == CREDIT:
            connection.credit += value
        elif kind == RESET:
            self.drop(connection, reset=True)
        else:
            connection.ending = kind

    def dial(self, number: int, port: int) -> None:
        sock = None if port == self.port else _connect(port)
        if sock is None:
            self.outbox += encode(RESET, number)
        else:
            self.add(number, sock)

    def serve(self, connection: LocalSocket, events: int) -> None:
        failed = select.POLLERR | select.POLLHUP
        try:
            if events & (select.POLLIN | failed) and connection.interest() & select.POLLIN:
                self.receive(connection)
            if events & (select.POLLOUT | failed):
                self.deliver(connection)
        except BlockingIOError:
            pass
        except OSError:
            self.outbox += encode(RESET, connection.number)
            self.drop(connection, reset=True)

    def receive(self, connection: LocalSocket) -> None:
        data = connection.sock.recv(min(connection.credit, LARGEST_BODY))
        connection.credit -= len(data)
        connection.reading = bool(data)
        number = connection.number
        self.outbox += encode_data(number, data) if data else encode(EOF, number)

    def deliver(self, connection: LocalSocket) -> None:
        if connection.undelivered:
            sent = connection.sock.send(connection.undelivered)
            del connection.undelivered[:sent]
            connection.uncredited += sent
            if connection.uncredited >= DOWNLOAD_WINDOW // 4:
                self.outbox += encode(CREDIT, connection.number, connection.uncredited)
                connection.uncredited = 0
        elif connection.ending == CLOSE:
            self.drop(connection, reset=False)
        elif connection.ending == EOF:
            connection.ending = 0
            connection.sock.shutdown(socket.SHUT_WR)

    def drop(self, connection: LocalSocket, reset: bool) -> None:
        del self.connections[connection.number]
        with connection.sock as sock, contextlib.suppress(OSError):
            if reset:  # so that a download that was cut cannot pass for a whole one
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def relay_port(port: int) -> None:
    """Serve this port of the loopback, or any other if it is taken."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        listener.bind(("127.0.0.1", 0))
    Relay(listener, listener.getsockname()[1], MOST_CONNECTIONS).run()


def relay_path(path: str, most_connections: int, group_of: Callable[[int, int], int]) -> None:
    """Serve a Unix socket, to which every user may connect."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)  # noqa: PTH107
    os.umask(0)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    Relay(listener, 0, most_connections, group_of).run()


def _connect(port: int) -> socket.socket | None:
    for address in ("127.0.0.1", "::1"):
        try:
            sock = socket.create_connection((address, port), _DIAL_TIMEOUT)
        except OSError:
            continue
        # With no listener, a socket that is given this very port connects to itself.
        if sock.getsockname()[1] != port:
            return sock
        sock.close()
    return None
