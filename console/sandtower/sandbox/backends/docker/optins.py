"""What a task may add to its sandbox: another runtime, host folders and GPUs."""

import posixpath
from pathlib import Path, PurePosixPath
from typing import Any

from docker.utils import version_lt

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount, SandboxSpec
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.engine import Engine, EngineInfo
from sandtower.sandbox.guest.layout import SCRIPTS

_USUAL_SOCKETS = ("/var/run/docker.sock", "/run/docker.sock", "/run/containerd/containerd.sock")
_RESERVED = (WORKSPACE, SCRIPTS, "/proc", "/sys", "/dev")


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def check_runtime(info: EngineInfo, spec: SandboxSpec) -> None:
    if spec.runtime and spec.runtime not in info.runtimes:
        raise UsageError(
            f"The engine has no runtime {spec.runtime!r}, only {', '.join(info.runtimes)}. "
            "Register it in the engine's daemon.json, or leave out --runtime."
        )


def bind(engine: Engine, mount: Mount) -> dict[str, Any]:
    """Unlike the older `Binds`, this form fails on a missing source and does not create it."""
    sockets = [*_USUAL_SOCKETS, *filter(None, [engine.dialer.socket_path])]
    for spell in (normal, lambda path: str(Path(path).resolve())):
        if any(within(spell(socket), spell(mount.source)) for socket in sockets):
            raise UsageError(
                f"Mounting {mount.source} would give the sandbox the engine's socket, and so the "
                "whole host. Mount only the data that the task needs."
            )
    target = normal(mount.target)
    if target == "/tmp" or any(within(target, r) or within(r, target) for r in _RESERVED):
        raise UsageError(
            f"A mount cannot go at {target}, which the sandbox needs. Use a folder such as /data."
        )
    # Before Engine 25, what is mounted below a read-only source would stay writable.
    shallow = not mount.writable and version_lt(engine.api.api_version, "1.44")
    return {
        "Type": "bind",
        "Source": mount.source,
        "Target": target,
        "ReadOnly": not mount.writable,
        "BindOptions": {"NonRecursive": shallow},
    }


def gpu_requests(gpus: str | None) -> list[dict[str, Any]]:
    """Device requests for `all`, a count, or `device=0,1`, as `docker run --gpus` takes them."""
    if gpus is None:
        return []
    text = gpus.strip("\"' ").removeprefix("count=")
    request: dict[str, Any] = {"Capabilities": [["gpu"]]}
    if text == "all":
        return [{**request, "Count": -1}]
    if text.isascii() and text.isdigit() and 0 < len(text) < 5 and int(text):
        return [{**request, "Count": int(text)}]
    if text.startswith("device=") and all(devices := text.removeprefix("device=").split(",")):
        return [{**request, "DeviceIDs": devices}]
    raise UsageError(f"{gpus!r} does not name GPUs. Write --gpus all, 2 or device=0,1.")
