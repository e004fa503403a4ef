"""The main process of the keeper's container. It serves clients, and the pod ends when it does."""

from __future__ import annotations

import _socket as socket
import os
import select
import sys
import time

from sandtower.sandbox.backends.kubernetes.guest import mail
from sandtower.sandbox.backends.kubernetes.guest.dispatch import CodeDispatcher, Dispatcher
from sandtower.sandbox.backends.kubernetes.guest.errand import Errand
from sandtower.sandbox.backends.kubernetes.guest.line import FrameLine, Garbled
from sandtower.sandbox.backends.kubernetes.guest.names import (
    DOOR_SOCKET,
    GRACE,
    LARGEST_FRAME,
    ORDER,
    OWNER,
    QUIT,
    SPAWNER_SOCKET,
    UNHEARD,
)
from sandtower.sandbox.backends.kubernetes.guest.spawner import Spawner
from sandtower.sandbox.guest import proc

_BEAT_SECONDS = 2.0


class PorterClient:
    """The owner or a reaper, with its errands. They last while it has no connection."""

    def __init__(self) -> None:
        self.line = FrameLine()
        self.errands: dict[int, Errand] = {}
        self.heard_at = self._beat_at = time.monotonic()
        self.streams: list[int] = []  # an exec's stdin and stdout, and what holds the exec open

    def connect(self, streams: list[int]) -> None:
        self.disconnect()
        self.streams = streams
        for stream in streams:
            os.set_blocking(stream, False)
        self.line.reconnect()

    def disconnect(self) -> None:
        mail.close_all(self.streams)
        self.streams = []

    def read(self) -> list[tuple[int, int, bytes]]:
        try:
            if data := os.read(self.streams[0], LARGEST_FRAME):
                self.heard_at = time.monotonic()
                # On any bytes, since the owner's own beat may be far behind a slow upload.
                if self.heard_at > self._beat_at + _BEAT_SECONDS:
                    self._beat_at = self.heard_at
                    self.line.beat()
                return self.line.hear(data)
        except BlockingIOError:
            return []
        except (OSError, Garbled):
            pass
        self.disconnect()
        return []

    def write(self) -> None:
        try:
            if self.streams and self.line.outbox:
                del self.line.outbox[: os.write(self.streams[1], self.line.outbox)]
        except BlockingIOError:
            pass
        except OSError:
            self.disconnect()


class Porter:
    """Joins each client's line to the processes that it has ordered."""

    def __init__(self, own_spawner: socket.socket) -> None:
        self._own, self._code = Dispatcher(own_spawner), CodeDispatcher()
        self._for_doors = _listen(DOOR_SOCKET, 0o600)
        self._for_spawner = _listen(SPAWNER_SOCKET, 0o666)
        self._clients = {OWNER: PorterClient()}
        self._ticked = time.monotonic()

    def run(self) -> None:
        # The keeper reads the code's cgroup as it starts, so nobody is served before that is known.
        while not self._code.spawner:
            if not select.select([self._for_spawner], [], [], GRACE)[0]:
                sys.exit("the code's container did not start its program")
            self._code.admit(_accept(self._for_spawner))
        while True:
            self._serve(self._wait())
            if time.monotonic() >= self._ticked + 1:
                self._tick()

    def _wait(self) -> list[int]:
        sockets = (self._for_doors, self._for_spawner, self._own.spawner, self._code.spawner)
        to_read, to_write = [one.fileno() for one in sockets if one], []
        for client in self._clients.values():
            to_read += client.streams[:1]
            to_write += client.streams[1:2] if client.line.outbox else []
            for errand in client.errands.values():
                to_read += errand.to_read()
                to_write += errand.to_write()
        return select.select(to_read, to_write, [], max(self._ticked + 1 - time.monotonic(), 0))[0]

    def _serve(self, readable: list[int]) -> None:
        for dispatcher in (self._own, self._code):
            if dispatcher.spawner and dispatcher.spawner.fileno() in readable:
                dispatcher.hear()
        if not self._own.spawner:
            sys.exit("the keeper's spawner has died")
        for client in self._clients.values():
            if client.streams and client.streams[0] in readable:
                for frame in client.read():
                    self._obey(client, *frame)
            for number, errand in list(client.errands.items()):
                if not errand.closed:
                    errand.carry(readable)
                if errand.closed:
                    del client.errands[number]
            client.write()
        if self._for_spawner.fileno() in readable:
            self._code.admit(_accept(self._for_spawner))
        if self._for_doors.fileno() in readable:
            self._let_in(_accept(self._for_doors))

    def _obey(self, client: PorterClient, kind: int, number: int, payload: bytes) -> None:
        if kind == QUIT:
            os._exit(0)
        elif kind == ORDER:
            as_code, name, arguments = eval(payload)
            errand = client.errands[number] = Errand(client.line, number)
            (self._code if as_code else self._own).order(errand, name, arguments)
        elif number in client.errands:
            client.errands[number].hear(kind, payload)

    def _let_in(self, door: socket.socket) -> None:
        name, streams = mail.collect(door)
        if name:
            self._clients.setdefault(name, PorterClient()).connect([*streams, door.detach()])

    def _tick(self) -> None:
        self._ticked = time.monotonic()
        self._code.tick()
        for name, client in list(self._clients.items()):
            if self._ticked - client.heard_at > GRACE:
                if name == OWNER:
                    os._exit(UNHEARD)
                client.disconnect()
                for errand in self._clients.pop(name).errands.values():
                    errand.close()


def _listen(path: str, mode: int) -> socket.socket:
    listener = mail.mailbox()
    listener.bind(path)
    os.chmod(path, mode)
    listener.listen(16)
    return listener


def _accept(listener: socket.socket) -> socket.socket:
    return mail.mailbox(listener._accept()[0])  # type: ignore[attr-defined]


def main() -> None:
    proc.write_own("comm", "sandtower")
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if not os.fork():
        ours.close()
        Spawner(theirs, lambda _: None).serve({})
        os._exit(0)
    theirs.close()
    Porter(ours).run()
