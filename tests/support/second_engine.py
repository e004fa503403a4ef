"""A Docker Engine of the tests' own, with gVisor, reached over TLS, ssh or its socket.

It lives in its own network, mount and process namespaces. So it cannot touch the machine's bridge
or firewall, reaches no registry, and its images, mounts and processes all end with it.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import docker
import pytest
import requests
import trustme

from tests.support.waiting import DEADLINE, until

# The listening socket arrives as stdin, and dockerd takes it as it would from systemd.
_START = """
mount -t tmpfs tmpfs /run
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
exec 3<&0 </dev/null
LISTEN_FDS=1 sh -c 'LISTEN_PID=$$ exec dockerd --config-file "$0"' "$0"
"""

needs_second_engine = pytest.mark.needs(
    *("dockerd", "containerd", "containerd-shim-runc-v2", "docker-init", "runc", "runsc"),
    *("mount", "setpriv", "unshare"),
    root=True,
)


class SecondEngine:
    def __init__(self):
        assert shutil.which("dockerd"), "Mark this test with `needs_second_engine`."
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
    authority = trustme.CA()
    client.mkdir()
    authority.cert_pem.write_to_path(client / "ca.pem")
    for folder in (server, client):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        issued.private_key_pem.write_to_path(folder / "key.pem")
