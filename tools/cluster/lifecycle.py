"""Bringing a cluster up, and removing it."""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from tools.cluster import control_plane
from tools.cluster.images import image_store
from tools.cluster.logins import make_authority, make_login, write_kubeconfig
from tools.cluster.node import NODES, RUNTIME_CLASSES, Node, cgroup_of, remove_cgroups
from tools.cluster.policy import MAKE_ROOM_FOR_RULES
from tools.cluster.processes import Processes
from tools.cluster.programs import ENVIRONMENT, ClusterError, kubernetes_root
from tools.cluster.running import Cluster
from tools.engines.namespaced import thaw

_MARK = "sandtower-cluster"  # only a folder that holds this file is ever removed
_MEMORY = Path("/dev/shm")
_LONGEST_FOLDER = 70  # the paths of the sockets in it must fit in 108 bytes
_HIDDEN_FROM_NODES = ("/run", "/var/lib", "/var/log")
_NEEDED = {"ip": "iproute2", "nsenter": "util-linux", "unshare": "util-linux"}
_ADDRESSES = [control_plane.ADDRESS, control_plane.SERVICE_ADDRESS, *NODES.values()]
# Pods would otherwise reach the nodes over link-local addresses, which no rule here covers.
_NO_IPV6 = "file=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ ! -e $file ] || echo 1 >$file"


@contextlib.contextmanager
def cluster() -> Iterator[Cluster]:
    """A cluster for the length of the block. Its processes end even if this one is killed."""
    # containerd flushes its files at each step of a pod's life, which a busy disk makes slow.
    roomy = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 8 << 30
    folder = Path(_MEMORY if roomy else tempfile.gettempdir(), f"cluster-{os.urandom(4).hex()}")
    folder = folder.resolve()
    lifeline, held = os.pipe()
    with exiting_on_sigterm(), os.fdopen(lifeline, "rb"), os.fdopen(held, "wb"):
        running = up(folder, lifeline)
        try:
            yield running
        finally:
            running.api.close()
            down(folder)


def up(folder: Path, lifeline: int | None = None) -> Cluster:
    _check(folder)
    kubernetes_root()
    store = image_store()
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    (folder / _MARK).touch()
    try:
        return _start(Cluster(folder), store, lifeline)
    except BaseException:
        down(folder)
        raise


def down(folder: Path) -> None:
    if not (folder / _MARK).exists():
        raise ClusterError(f"{folder} holds no cluster. Name the folder that `up` was given.")
    # A second signal waits until all is gone.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        thaw(cgroup_of(folder))
        Processes(folder).close()
        remove_cgroups(cgroup_of(folder))
        shutil.rmtree(folder)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Makes the signal unwind the stack, which removes the cluster."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _check(folder: Path) -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise ClusterError("The cluster needs root on Linux, to make namespaces.")
    for name, package in _NEEDED.items():
        if not shutil.which(name, path=ENVIRONMENT["PATH"]):
            raise ClusterError(f"The cluster needs `{name}`. Install {package}.")
    if (folder / _MARK).exists():
        raise ClusterError(f"{folder} already holds a cluster. Remove it with `down` first.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ClusterError(f"{folder} is in use. Name a new folder, since `down` removes it.")
    if len(bytes(folder)) > _LONGEST_FOLDER:
        raise ClusterError(f"{folder} is too long. Name a path of at most {_LONGEST_FOLDER} bytes.")
    for hidden in _HIDDEN_FROM_NODES:
        if folder.is_relative_to(hidden):
            raise ClusterError(f"Each node has its own {hidden}. Name a folder outside it.")


def _start(running: Cluster, store: Path, lifeline: int | None) -> Cluster:
    processes = running.processes
    processes.open(lifeline)
    addresses = "".join(f"address add {address}/32 dev lo\n" for address in _ADDRESSES)
    processes.run("ip", "-batch", "-", input=f"link set lo up\n{addresses}{MAKE_ROOM_FOR_RULES}")
    processes.run("sh", "-c", _NO_IPV6)
    control_plane.start_etcd(processes)
    _make_logins(running.folder)
    control_plane.start_api_server(processes)
    for name in NODES:
        node = Node(processes, name)
        node.install(store)
        node.power_on()
    running.gateway.open(control_plane.PORT)
    running.admin_gateway.open(control_plane.PORT)
    admin_server = f"127.0.0.1:{running.admin_gateway.port}"
    write_kubeconfig(running.admin_kubeconfig, "admin", admin_server, running.default.name)

    running.await_api_server()
    (running.folder / "api-ready").touch()  # a kubelet that starts earlier backs off for seconds
    control_plane.start_controllers(processes)
    for name in RUNTIME_CLASSES:
        runtime_class = {"metadata": {"name": name}, "handler": name}
        running.api.create("/apis/node.k8s.io/v1/runtimeclasses", runtime_class)
    running.await_nodes(*NODES)
    running.default.create(f"127.0.0.1:{running.gateway.port}")
    return running


def _make_logins(folder: Path) -> None:
    inside = f"{control_plane.ADDRESS}:{control_plane.PORT}"
    make_authority(folder, ["127.0.0.1", *_ADDRESSES])
    make_login(folder, "admin", "admin", "system:masters")
    write_kubeconfig(folder / "inside.conf", "admin", inside)
    for name in NODES:
        make_login(folder, name, f"system:node:{name}", "system:nodes")
        write_kubeconfig(folder / f"{name}.conf", name, inside)
