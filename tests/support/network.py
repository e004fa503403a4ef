"""Loopback servers for sandboxes to reach, and a plain policy for a gateway."""

import contextlib
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sandtower.core.hosts import matches
from tests.support.endpoint import python


def fetch(url):
    """A step whose block prints the page at `url`."""
    return python(f"import urllib.request\nprint(urllib.request.urlopen({url!r}).read().decode())")


class Site(ThreadingHTTPServer):
    """Also plays an upstream proxy, which answers every request and tunnel itself."""

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        self.pages = {}  # path: content type and body
        self.requests = []  # first line and headers
        self.dropped = threading.Event()  # an endless download lost its client
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        if parsed:
            self.server.requests.append((f"{self.command} {self.path}", self.headers))
        return parsed

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._send("text/plain", hashlib.sha256(body).hexdigest().encode())

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/endless":
            self._pour()
        elif path == "/redirect":
            self._send("text/plain", b"", 302, Location=query)
        elif path == "/garbage":
            self.wfile.write(b"this is not HTTP\r\n\r\n")
        else:
            self._send(*self.server.pages.get(path, ("text/plain", b"hello")))

    def _send(self, kind, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _pour(self):
        self.send_response(200)
        self.end_headers()
        try:
            while True:
                self.wfile.write(bytes(2**16))
        finally:
            self.server.dropped.set()


class ListPolicy:
    def __init__(self):
        self.allow = []
        self.refusals = []

    async def admit(self, host, port):
        return None if matches(self.allow, host, port) else "it is not on the list"

    def listed(self, address, port):
        return matches(self.allow, address, port)

    def blocked(self, host, port, reason, not_public):
        self.refusals.append((host, port, reason))
