"""A second engine on this machine's kernel, in network, mount and process namespaces of its own.

So it cannot touch the machine's bridge or firewall, reaches no registry, and its images, mounts
and processes all end with it. It needs root.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import docker
import requests

REMAPPED_ROOT = 200000
_PATIENCE = 120
_ISOLATE = """
mount -t tmpfs tmpfs /run
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
"""
# Two ranges, as those have who map root to their own user: no fixed offset gives a user's id.
_SUBORDINATE_IDS = f"daemon:{REMAPPED_ROOT}:1\ndaemon:300000:65536\n"
_REMAP = """
mount --bind "$0/ids" /etc/subuid
mount --bind "$0/ids" /etc/subgid
"""
_DOCKERD = 'exec dockerd --config-file "$0/daemon.json"'
# A listening socket arrives as stdin, and dockerd takes it as it would from systemd.
_TAKE_LISTENER = "exec 3<&0 </dev/null; export LISTEN_FDS=1 LISTEN_PID=$$\n"
_PODMAN = """
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /dev/shm
exec podman --cgroup-manager cgroupfs --events-backend none system service -t 0 "unix://$0/socket"
"""


@contextlib.contextmanager
def docker_engine(
    root: Path | None = None,
    *,
    remap: bool = False,
    settings: Mapping[str, Any] = {},
    listener: IO[Any] | None = None,
) -> Iterator[str]:
    """Yields its DOCKER_HOST. It runs the programs below `root`, or else the machine's own."""
    with _folder() as folder:
        host = f"unix://{folder}/socket"
        config = {
            "hosts": [host, "fd://"] if listener else [host],
            "data-root": "/run/data",
            "exec-root": "/run/exec",
            "pidfile": "/run/docker.pid",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": f"/{folder.name}",
            "bridge": "none",
            "iptables": False,
            "ip6tables": False,
            "ip-forward": False,
            "ip-masq": False,
            "userns-remap": "daemon" if remap else "",
            **settings,
        }
        (folder / "daemon.json").write_text(json.dumps(config))
        (folder / "ids").write_text(_SUBORDINATE_IDS)
        script = (_REMAP if remap else "") + (_TAKE_LISTENER if listener else "") + _DOCKERD
        with _running(script, folder, root, listener):
            yield host


@contextlib.contextmanager
def podman_engine(root: Path) -> Iterator[str]:
    with _folder() as folder, _running(_PODMAN, folder, root):
        yield f"unix://{folder}/socket"


def command_in(root: Path | None, script: str, *namespaces: str) -> list[str]:
    """Runs a script with `root`'s /usr in place of the machine's. It ends if this process does."""
    if root:
        script = f"mount --bind '{root}/usr' /usr; PATH=/usr/sbin:/usr/bin; hash -r\n{script}"
    isolation = ["--mount", "--pid", "--mount-proc", "--kill-child", *namespaces]
    return ["setpriv", "--pdeathsig=KILL", "unshare", *isolation, "sh", "-ec", script]


@contextlib.contextmanager
def started(
    command: Sequence[str | Path], log: Path, stdin: IO[Any] | None = None
) -> Iterator[Callable[..., None]]:
    """Runs what `command_in` gave. Yields a function that waits for an engine to answer."""
    with log.open("a") as output:
        process = subprocess.Popen(
            command, stdin=stdin or subprocess.DEVNULL, stdout=output, stderr=output
        )

    def wait_for(host: str, patience: float = _PATIENCE) -> None:
        deadline = time.monotonic() + patience
        while not _answers(host):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The engine did not start:\n{log.read_text()[-6000:]}")
            time.sleep(0.1)

    try:
        yield wait_for
    finally:
        # Stopping the first process of the namespace makes the kernel end all the others.
        with contextlib.suppress(OSError, ValueError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            os.kill(int(children.read_text()), signal.SIGKILL)
        thaw(log.parent.name)
        try:
            process.wait(_PATIENCE)
        finally:
            process.kill()


@contextlib.contextmanager
def _running(
    script: str, folder: Path, root: Path | None, stdin: IO[Any] | None = None
) -> Iterator[None]:
    command = [*command_in(root, _ISOLATE + script, "--net"), folder]
    with started(command, folder / "log", stdin) as wait_for:
        wait_for(f"unix://{folder}/socket")
        yield


@contextlib.contextmanager
def _folder() -> Iterator[Path]:
    """For an engine's socket and settings. Its cgroups have the same name, and go with it."""
    with tempfile.TemporaryDirectory(prefix="engine-", dir="/tmp") as name:  # a short path
        try:
            yield Path(name)
        finally:
            for group in cgroups_named(Path(name).name):
                with contextlib.suppress(OSError):
                    group.rmdir()


def thaw(name: str) -> None:
    """On cgroup v1, a paused container's processes cannot die."""
    for group in cgroups_named(name):
        if (state := group / "freezer.state").exists():
            state.write_text("THAWED")


def cgroups_named(name: str) -> list[Path]:
    """Children first."""
    cgroups = Path("/sys/fs/cgroup")
    tops = [*cgroups.glob(name), *cgroups.glob(f"*/{name}")]
    return [Path(group) for top in tops for group, _, _ in os.walk(top, topdown=False)]


def _answers(host: str) -> bool:
    try:
        docker.APIClient(host, version="auto", timeout=5).close()
    except (docker.errors.DockerException, requests.RequestException):
        return False
    return True


def copy_image(source: docker.APIClient, reference: str, host: str) -> None:
    # With no timeout: a busy engine packs the whole image before it sends the first byte.
    url = f"{source.base_url}/images/{reference}/get"
    with (
        source.get(url, stream=True, timeout=None) as saved,
        docker.APIClient(host, version="auto", timeout=None) as target,
    ):
        saved.raise_for_status()
        for message in target.load_image(saved.iter_content(1 << 20)):
            if "errorDetail" in message:
                raise RuntimeError(f"Cannot load {reference}: {message['errorDetail']}")
