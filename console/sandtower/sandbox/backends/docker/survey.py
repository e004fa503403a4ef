"""What the doctor and the probe ask of an engine."""

import contextlib

import docker.errors
import requests

from sandtower.core.model import Model
from sandtower.sandbox.backends.docker.engine import Engine

_LIMITS = {"MemoryLimit": "memory", "SwapLimit": "swap", "CpuCfsQuota": "CPU", "PidsLimit": "pids"}


class DaemonSettings(Model):
    unenforced: tuple[str, ...] = ()  # the limits that the engine would accept and ignore
    security: tuple[str, ...] = ()  # such as seccomp, rootless, userns and no-new-privileges
    inter_container_traffic: bool | None = None  # None if there is no default bridge


async def daemon_settings(engine: Engine) -> DaemonSettings:
    info = await engine.call(engine.api.info)
    traffic = None
    with contextlib.suppress(docker.errors.APIError):
        options = (await engine.call(engine.api.inspect_network, "bridge")).get("Options") or {}
        traffic = options.get("com.docker.network.bridge.enable_icc") != "false"
    return DaemonSettings(
        unenforced=tuple(name for key, name in _LIMITS.items() if not info.get(key)),
        security=tuple(
            option.split(",")[0].removeprefix("name=")
            for option in info.get("SecurityOptions") or ()
            if "profile=unconfined" not in option or engine.info.seccomp_on_request
        ),
        inter_container_traffic=traffic,
    )


async def image_variables(engine: Engine, digest: str) -> set[str]:
    config = (await engine.call(engine.api.inspect_image, digest)).get("Config") or {}
    return {entry.partition("=")[0] for entry in config.get("Env") or ()}


async def goes_away(engine: Engine, container: str, seconds: int) -> bool:
    """Whether a container is removed within that time."""

    def wait() -> bool:
        try:
            engine.api.wait(container, timeout=seconds, condition="removed")
        except docker.errors.NotFound:
            pass
        except (requests.Timeout, requests.ConnectionError):
            return False
        return True

    return await engine.call(wait)


async def discard(engine: Engine, container: str) -> None:
    """Remove a container with its volumes, and wait until it is gone."""
    with contextlib.suppress(docker.errors.APIError):  # gone, or already on its way
        await engine.call(engine.api.remove_container, container, force=True, v=True)
    await goes_away(engine, container, 60)
