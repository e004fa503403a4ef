"""Connections to an engine: over a Unix socket, TCP, TLS or ssh."""

import os
import socket
import ssl
import subprocess
import tempfile
import threading
from typing import Any
from urllib.parse import urlsplit

import requests.adapters
import urllib3

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.backends.docker.address import EngineAddress

_CONNECT_SECONDS = 15


class Dialer:
    """Opens plain sockets for every transport, so that the event loop can take any of them over."""

    def __init__(self, address: EngineAddress) -> None:
        try:
            self._url = urlsplit(address.host)
            self._port = self._url.port
        except ValueError as error:
            raise _malformed(address) from error
        scheme = self._url.scheme
        self.socket_path = address.host.removeprefix("unix://") if scheme == "unix" else None
        self.hostname = self._url.hostname
        if not self.socket_path and not (
            scheme in ("tcp", "http", "https", "ssh") and self.hostname
        ):
            raise _malformed(address)
        secured = scheme == "https" or (scheme == "tcp" and address.tls)
        self.tls = _tls_context(address) if secured else None
        self.ssh = _Ssh(address) if scheme == "ssh" else None

    def dial(self) -> socket.socket:
        """Blocks. The caller adds `tls`, if there is any."""
        if self.ssh:
            return self.ssh.dial()
        if self.socket_path:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(self.socket_path)
            except OSError:
                connection.close()
                raise
            return connection
        port = self._port or (2376 if self.tls else 2375)
        connection = socket.create_connection((self.hostname, port), _CONNECT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection

    def close(self) -> None:
        if self.ssh:
            self.ssh.close()


class _Ssh:
    """The user's own ssh, with its config and known hosts, as Docker's command line runs it."""

    def __init__(self, address: EngineAddress) -> None:
        url = urlsplit(address.host)
        self._command = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15"]
        self._command += ["-o", f"ConnectTimeout={_CONNECT_SECONDS}"]
        self._command += ["-l", url.username] if url.username else []
        self._command += ["-p", str(url.port)] if url.port else []
        self._command += ["--", url.hostname or "", "docker system dial-stdio"]
        self._environ = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        if address.ssh_auth_sock:
            self._environ["SSH_AUTH_SOCK"] = address.ssh_auth_sock
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self._children: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()

    def dial(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            self._children = [child for child in self._children if child.poll() is None]
            try:
                child = subprocess.Popen(
                    self._command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._complaints,
                    env=self._environ,
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise BackendUnavailable(
                    f"Cannot run ssh to reach the engine: {error.strerror}. Install OpenSSH."
                ) from error
            self._children.append(child)
        return ours

    def last_complaint(self) -> str:
        descriptor = self._complaints.fileno()
        tail = os.pread(descriptor, 400, max(os.fstat(descriptor).st_size - 400, 0))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        with self._lock:
            for child in self._children:
                child.kill()
                child.wait()
            self._complaints.close()


class DialingAdapter(requests.adapters.HTTPAdapter):
    """Carries the SDK's requests over one pool of a dialer's connections.

    The SDK's own adapters keep a pool for each URL, and so connect anew for each container.
    """

    def __init__(self, dialer: Dialer, size: int) -> None:
        super().__init__()

        class Connection(urllib3.connection.HTTPConnection):
            def connect(self) -> None:
                self.sock = dialer.dial()
                self.sock.settimeout(self.timeout)
                if dialer.tls:
                    self.sock = dialer.tls.wrap_socket(self.sock, server_hostname=dialer.hostname)

        self._pool = urllib3.HTTPConnectionPool("docker", maxsize=size)
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> urllib3.HTTPConnectionPool:
        return self._pool

    def close(self) -> None:
        self._pool.close()
        super().close()


def _tls_context(address: EngineAddress) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=address.ca_cert if address.tls_verify else None)
        if address.client_cert:
            context.load_cert_chain(address.client_cert, address.client_key, password="")
    except OSError as error:
        raise BackendUnavailable(
            f"Cannot load the TLS files for {address.host}: {error.strerror}. "
            "Check ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH."
        ) from error
    # Certificates made by Docker's own guide lack extensions that Python 3.13 began to demand.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not address.tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _malformed(address: EngineAddress) -> BackendUnavailable:
    return BackendUnavailable(
        f"{address.host!r} is not an engine's address. "
        "Set DOCKER_HOST to unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST."
    )
