"""The cluster's programs, unpacked into the user's cache folder. Nothing is installed."""

import asyncio
import functools
from pathlib import Path

import platformdirs
from filelock import FileLock

from tools.engines import debian

CACHE = platformdirs.user_cache_path("sandtower-cluster")
# The cluster's processes inherit only this, so that they use no proxy or login of the user's.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_KUBERNETES = "1.34.3"
# Programs of an old release run on the C library of any newer one.
_SUITE = "bookworm"
_PACKAGES = [
    *("catatonit", "containerd", "containernetworking-plugins"),
    *("docker-registry", "etcd-server", "runc"),
]


class ClusterError(Exception):
    """The test cluster could not do what it was asked. The message says why."""


def cache_lock(name: str) -> FileLock:
    """Lets clusters that start at the same time fill one part of the cache once."""
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(CACHE / f"{name}.lock")


@functools.cache
def debian_root() -> Path:
    with cache_lock("debian"):
        if not any(CACHE.glob(f"{_SUITE}-*")) and not debian.mirror():
            raise ClusterError("etcd and containerd come from Debian. Add a Debian mirror to apt.")
        return debian.unpack(_SUITE, _PACKAGES, CACHE)


@functools.cache
def kubernetes_root() -> Path:
    prefix = CACHE / f"kubernetes-{_KUBERNETES}"
    with cache_lock("kubernetes"):
        if not (ready := prefix / "ready").exists():
            asyncio.run(_install_kubernetes(prefix))
            ready.touch()
    return prefix


async def _install_kubernetes(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise ClusterError(
            "Fetching Kubernetes takes py-rattler. Run `make test-cluster`."
        ) from None
    print(f"Fetching Kubernetes {_KUBERNETES} from conda-forge", flush=True)
    wanted = [f"kubernetes-{part} =={_KUBERNETES}" for part in ("client", "node", "server")]
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


def program(name: str) -> Path:
    if name.startswith("kube"):
        return kubernetes_root() / "bin" / name
    return debian_root() / "usr/bin" / name
