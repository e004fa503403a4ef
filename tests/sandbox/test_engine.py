"""Reaching an engine, and what is said when that fails."""

import http.server
import json
import os
import socket
import sys
import threading

import pytest

from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.backends.docker.address import EngineAddress
from sandtower.sandbox.backends.docker.engine import Engine
from tests.support.sandboxes import shell

# Stands in for ssh and the `docker system dial-stdio` that it would run.
FAKE_SSH = """#!{python} -IS
import os, socket, sys, threading
print(*sys.argv[1:], os.environ.get("SSH_AUTH_SOCK"), file=open({log!r}, "a"), flush=True)
if "locked.example.com" in sys.argv:
    sys.exit("me@locked.example.com: Permission denied (publickey).")
engine = socket.socket(socket.AF_UNIX)
engine.connect({path!r})
def upwards():
    while data := os.read(0, 65536):
        engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=upwards, daemon=True).start()
while data := engine.recv(65536):
    os.write(1, data)
"""


async def refusal(host, **fields):
    with pytest.raises(BackendUnavailable) as caught:
        Engine.open(EngineAddress(host=host, **fields))
    return str(caught.value)


async def test_each_way_of_not_reaching_docker_has_its_own_words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Install and start Docker" in await refusal("unix://absent.sock")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("stale.sock")
        assert "Start it" in await refusal("unix://stale.sock")
    for host in ("docker", "ftp://example.com", "tcp://example.com:port", "unix://"):
        assert "not an engine's address" in await refusal(host)
    assert "TLS files" in await refusal("tcp://127.0.0.1:1", tls=True, ca_cert="absent.pem")

    # Tests often run as root, whom no file mode refuses.
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert "no permission" in await refusal("unix://stale.sock")


async def test_an_old_engine_is_refused_and_no_proxy_is_used(monkeypatch):
    class Old(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"ApiVersion": "1.40", "Version": "19.03.15"}).encode())

    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    with http.server.HTTPServer(("127.0.0.1", 0), Old) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        words = await refusal(f"tcp://127.0.0.1:{server.server_port}")
    assert "19.03.15" in words
    assert "20.10 or newer" in words


async def test_a_sandbox_runs_through_the_ssh_command(yard, tmp_path, monkeypatch):
    log, path = tmp_path / "log", yard.engine.dialer.socket_path
    (tmp_path / "ssh").write_text(FAKE_SSH.format(python=sys.executable, log=str(log), path=path))
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "Permission denied (publickey)" in await refusal("ssh://me@locked.example.com")

    address = EngineAddress(host="ssh://me@example.com:2222", ssh_auth_sock="/agent")
    engine = Engine.open(address)
    sandbox = await yard.start(engine=engine)
    assert (await shell(sandbox, "echo far")).output == "far\n"
    await sandbox.close()
    engine.close()
    assert log.read_text().endswith(
        "-l me -p 2222 -- example.com docker system dial-stdio /agent\n"
    )
