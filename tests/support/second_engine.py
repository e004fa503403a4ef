"""A Docker Engine of the tests' own, with gVisor, reached over TLS, ssh or its socket.

It lives in its own network, mount and process namespaces. So it cannot touch the machine's bridge
or firewall, reaches no registry, and its images, mounts and processes all end with it.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import docker
import requests

from tests.support.waiting import DEADLINE, until

# The listening socket arrives as stdin, and dockerd takes it as it would from systemd.
_START = """
mount -t tmpfs tmpfs /run
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
exec 3<&0 </dev/null
LISTEN_FDS=1 sh -c 'LISTEN_PID=$$ exec dockerd --config-file "$0"' "$0"
"""


def require(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    assert not missing, f"This test needs {', '.join(missing)}: see .ci/run."
    assert os.geteuid() == 0, "This test starts an engine of its own, which needs root."


class SecondEngine:
    def __init__(self):
        require("dockerd", "setpriv", "unshare", "openssl", "runsc")
        self.folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))  # a short path
        self.socket = self.folder / "docker.sock"
        self.host = f"unix://{self.socket}"
        self.certificates = self.folder / "client"
        self._process = self.api = None

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def tls_environ(self):
        return {
            "DOCKER_HOST": self.tls_host,
            "DOCKER_TLS_VERIFY": "1",
            "DOCKER_CERT_PATH": str(self.certificates),
        }

    def load(self, engine, reference):
        """Copy an image from another engine."""
        # With no timeout: a busy engine packs the whole image before it sends the first byte.
        saved = engine.api.send_request(
            "GET", f"/images/{reference}/get", stream=True, timeout=None
        )
        messages = list(self.api.load_image(saved.iter_content(1 << 20)))
        assert not [message for message in messages if "error" in message]

    def close(self):
        if self.api:
            self.api.close()
        if self._process:
            # Stopping the first process of the namespace makes the kernel end all the others.
            with contextlib.suppress(OSError, ValueError):
                pid = self._process.pid
                os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
            try:
                self._process.wait(DEADLINE)
            finally:
                self._process.kill()
        cgroups = Path("/sys/fs/cgroup")
        for top in [*cgroups.glob(self.folder.name), *cgroups.glob(f"*/{self.folder.name}")]:
            for group, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    Path(group).rmdir()
        shutil.rmtree(self.folder)

    def _start(self):
        _make_certificates(self.folder, self.certificates)
        config = self.folder / "daemon.json"
        config.write_text(json.dumps(self._settings()))
        log = self.folder / "dockerd.log"
        namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
            self.tls_host = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
            self._process = subprocess.Popen(
                [
                    "setpriv",
                    "--pdeathsig=KILL",
                    "unshare",
                    *namespaces,
                    "sh",
                    "-ec",
                    _START,
                    config,
                ],
                stdin=listener,
                stdout=output,
                stderr=output,
            )

        def answers():
            assert self._process.poll() is None, log.read_text()
            with contextlib.suppress(docker.errors.DockerException, requests.RequestException):
                return docker.APIClient(self.host, version="auto", timeout=DEADLINE)

        self.api = until(answers, "the second engine")

    def _settings(self):
        return {
            "hosts": [self.host, "fd://"],
            "data-root": "/run/data",
            "exec-root": "/run/exec",
            "pidfile": "/run/docker.pid",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": f"/{self.folder.name}",
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
            "tlsverify": True,
            "tlscacert": str(self.certificates / "ca.pem"),
            "tlscert": str(self.folder / "cert.pem"),
            "tlskey": str(self.folder / "key.pem"),
            "runtimes": {
                "runsc": {"path": shutil.which("runsc"), "runtimeArgs": ["--network=none"]}
            },
        }


def _make_certificates(server, client):
    def issue(name, key, certificate, *options):
        request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        files = ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
        subprocess.run([*shlex.split(request), *files, *options], check=True, capture_output=True)

    client.mkdir()
    authority, its_key = client / "ca.pem", server / "ca-key.pem"
    issue("authority", its_key, authority, "-addext", "keyUsage=critical,keyCertSign")
    signed = ["-CA", authority, "-CAkey", its_key, "-addext", "basicConstraints=CA:FALSE"]
    signed += ["-addext", "subjectAltName=IP:127.0.0.1"]
    for name, folder in (("server", server), ("client", client)):
        issue(name, folder / "key.pem", folder / "cert.pem", *signed)
