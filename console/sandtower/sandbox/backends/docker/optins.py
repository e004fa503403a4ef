"""What a task may add to its sandbox: host folders and GPUs."""

from typing import Any

from docker.utils import version_lt

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.mounts import normal


def bind(engine: Engine, mount: Mount) -> dict[str, Any]:
    """Unlike the older `Binds`, this form fails on a missing source and does not create it."""
    # Before Engine 25, what is mounted below a read-only source would stay writable.
    shallow = not mount.writable and version_lt(engine.api.api_version, "1.44")
    return {
        "Type": "bind",
        "Source": mount.source,
        "Target": normal(mount.target),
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
