"""A way to the machine's engine that a test can cut, without touching the engine itself."""

import contextlib
import os
import shutil
import socket
import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

from sandtower.sandbox.backends.docker.address import EngineAddress, resolve_engine
from sandtower.sandbox.owner import FOLDER_LABEL


def owned_in(client, home):
    """The containers, in any state, whose owner is a process of that home."""
    label = f"{FOLDER_LABEL}={quote(str(home.owners))}"
    return client.api.containers(all=True, filters={"label": label})


class Relay:
    """Point DOCKER_HOST at `host`. `cut` drops every connection and refuses new ones.

    With `hide_hangups` it is a faulty proxy, which never tells the engine that a client has gone.
    """

    def __init__(self, hide_hangups=False):
        self._hide_hangups = hide_hangups
        upstream = resolve_engine(os.environ).host
        assert upstream.startswith("unix://"), "This test needs an engine on a Unix socket."
        self._upstream = upstream.removeprefix("unix://")
        self._folder = tempfile.mkdtemp(prefix="relay-", dir="/tmp")  # a short path
        self._path = f"{self._folder}/docker.sock"
        self._lock = threading.Lock()
        self._listener = None
        self._open = set()
        self.host = f"unix://{self._path}"
        self.address = EngineAddress(host=self.host)
        self.restore()

    def cut(self):
        with self._lock:
            listener, self._listener = self._listener, None
            if listener:
                Path(self._path).unlink()
            for connection in self._open:
                _shut(connection, socket.SHUT_RDWR)

    def restore(self):
        with self._lock:
            if self._listener is None:
                self._listener = socket.socket(socket.AF_UNIX)
                self._listener.bind(self._path)
                self._listener.listen(128)
                self._listener.settimeout(0.1)
                _spawn(self._accept, self._listener)

    def close(self):
        self.cut()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self, listener):
        with listener:
            while self._listener is listener:
                with contextlib.suppress(TimeoutError):
                    _spawn(self._serve, listener, listener.accept()[0])

    def _serve(self, listener, client):
        with client, socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self._upstream)
            with self._lock:
                if self._listener is not listener:
                    return
                self._open |= {client, engine}
            back = _spawn(self._pump, engine, client, engine)
            self._pump(client, engine, engine)
            back.join()
            with self._lock:
                self._open -= {client, engine}

    def _pump(self, source, sink, engine):
        def hang_up(connection, how):
            if not (self._hide_hangups and connection is engine):
                _shut(connection, how)

        try:
            while data := source.recv(1 << 16):
                sink.sendall(data)
        except OSError:
            hang_up(source, socket.SHUT_RDWR)
            while self._hide_hangups and source is engine and source.recv(1 << 16):
                pass
        # Only this direction ends: an exec's output goes on after its stdin has closed.
        hang_up(sink, socket.SHUT_WR)


def _shut(connection, how):
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
