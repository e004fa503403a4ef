"""The back end's entry point: see `api.BackendPlugin`. The client loads only with `connect`."""

import asyncio
import importlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from sandtower.core.cluster import ClusterSettings
from sandtower.core.errors import BackendUnavailable
from sandtower.sandbox.api import Backend, Target
from sandtower.sandbox.backends.kubernetes.access.address import resolve_cluster


def locate(environ: Mapping[str, str], settings: Mapping[str, JsonValue] = {}) -> Target:
    return resolve_cluster(environ, ClusterSettings.model_validate(settings)).target()


def has_built_image(cache: Path) -> bool:
    """Nodes pull their images, so none is ever missing from this machine."""
    return True


async def connect(target: Target, cache: Path) -> Backend:
    await asyncio.to_thread(_load_client)
    from sandtower.sandbox.backends.kubernetes.access.server import ApiServer
    from sandtower.sandbox.backends.kubernetes.backend import KubernetesBackend

    backend: Backend = KubernetesBackend(target, await ApiServer.connect(target), cache)
    return backend


def _load_client() -> None:
    """This takes a second, for which the event loop must not stand still."""
    try:
        importlib.import_module("kubernetes_asyncio")
    except ModuleNotFoundError as error:
        raise BackendUnavailable(
            f"The Kubernetes back end needs the package {error.name}, which is not installed. "
            "Run: pip install 'sandtower[kubernetes]'"
        ) from error
