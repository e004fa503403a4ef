"""A way to the machine's engine that a test can cut, without touching the engine itself."""

import contextlib
import os
import shutil
import socket
import tempfile
import threading
from pathlib import Path

from sandtower.core.spec import EngineAddress
from sandtower.settings.engine import resolve_engine


class Relay:
    """Point DOCKER_HOST at `host`. `cut` drops every connection and refuses new ones."""

    def __init__(self):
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
            back = _spawn(_pump, engine, client)
            _pump(client, engine)
            back.join()
            with self._lock:
                self._open -= {client, engine}


def _pump(source, sink):
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
    except OSError:
        _shut(source, socket.SHUT_RDWR)
    # Only this direction ends: an exec's output goes on after its stdin has closed.
    _shut(sink, socket.SHUT_WR)


def _shut(connection, how):
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
