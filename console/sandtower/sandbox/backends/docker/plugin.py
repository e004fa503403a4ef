"""The back end's entry point: see `api.BackendPlugin`. Docker's SDK loads only with `connect`."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from sandtower.sandbox.api import Backend, Target
from sandtower.sandbox.backends.docker.address import EngineAddress, resolve_engine
from sandtower.sandbox.images.recipe import own_recipe


def locate(environ: Mapping[str, str], settings: Mapping[str, JsonValue] = {}) -> Target:
    address = resolve_engine(environ)
    socket = address.host.removeprefix("unix://") if address.host.startswith("unix://") else None
    usual_sockets = (
        "/var/run/docker.sock",
        "/run/docker.sock",
        "/run/containerd/containerd.sock",
        f"{environ.get('HOME') or Path.home()}/.docker/run/docker.sock",
        f"/run/user/{os.getuid()}/docker.sock",
    )
    return Target(
        backend="docker",
        address=address.host,
        identity=os.path.realpath(socket) if socket else address.host,
        local=socket is not None,
        sockets=(*usual_sockets, socket) if socket else usual_sockets,
        options=address.model_dump(),
    )


def has_built_image(cache: Path) -> bool:
    tag = own_recipe().tag.encode()
    return any(tag in known.read_bytes() for known in cache.glob("image-*.json"))


async def connect(target: Target, cache: Path) -> Backend:
    return await asyncio.to_thread(_connect, target, cache)


def _connect(target: Target, cache: Path) -> Backend:
    from sandtower.sandbox.backends.docker.backend import DockerBackend
    from sandtower.sandbox.backends.docker.engine import Engine

    return DockerBackend(target, Engine.open(EngineAddress.model_validate(target.options)), cache)
