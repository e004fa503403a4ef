"""Registries on loopback: one that gives a small image to one login, and a real one."""

import base64
import contextlib
import gzip
import hashlib
import http.server
import json
import os
import socket
import subprocess
import threading

from tests.support.sandboxes import tar_of
from tests.support.waiting import until

USER, PASSWORD = "me", "registry-s3cret"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@contextlib.contextmanager
def private_registry(architecture):
    """Yields the image's name. The image holds one file, so it has no `sh`."""
    (layer,) = tar_of({"mark": os.urandom(8)})
    root = {"type": "layers", "diff_ids": [_digest(layer)]}
    config = json.dumps({"os": "linux", "architecture": architecture, "rootfs": root}).encode()
    blobs = {}

    def blob(kind, data):
        blobs[_digest(data)] = data
        media = f"application/vnd.docker.{kind}"
        return {"mediaType": media, "size": len(data), "digest": _digest(data)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": _MANIFEST,
        "config": blob("container.image.v1+json", config),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer))],
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = blobs.get(self.path.rpartition("/")[2], json.dumps(manifest).encode())
            if self.headers["Authorization"] == f"Basic {LOGIN}":
                self.send_response(200)
                self.send_header("Content-Type", _MANIFEST)
                self.send_header("Docker-Content-Digest", _digest(body))
            else:
                body = b'{"errors": [{"code": "UNAUTHORIZED", "message": "who are you"}]}'
                self.send_response(401)
                self.send_header("Content-Type", "application/json")
                self.send_header("WWW-Authenticate", 'Basic realm="tests"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_POST = do_GET

        def handle(self):
            if self.rfile.peek(1)[:1] != b"\x16":  # the engine tries TLS first
                super().handle()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/team/private:1"
        finally:
            server.shutdown()


@contextlib.contextmanager
def open_registry(folder):
    """Debian's docker-registry on loopback, which takes any push. Yields its address."""
    address, config = f"127.0.0.1:{free_port()}", folder / "registry.json"
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": address}}))
    log = folder / "registry.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            ["docker-registry", "serve", config], stdout=output, stderr=output
        )
    try:
        until(lambda: "listening on" in log.read_text() or process.poll(), "the registry")
        assert process.poll() is None, log.read_text()
        yield address
    finally:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
