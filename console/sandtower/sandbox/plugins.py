"""Finding back ends, each of which is an entry point in the group `sandtower.backends`."""

import contextlib
import functools
from collections.abc import AsyncIterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import cast

from pydantic import JsonValue

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line
from sandtower.sandbox.api import Backend, BackendPlugin, Target

_GROUP = "sandtower.backends"
DEFAULT_BACKEND = "docker"
BACKEND_VARIABLE = "SANDTOWER_BACKEND"


def installed_backends() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


@functools.cache
def plugin(name: str) -> BackendPlugin:
    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        known = ", ".join(installed_backends()) or "none, so install Sandtower again"
        raise UsageError(
            f"No back end {one_line(name)!r} is installed. Check {BACKEND_VARIABLE}. "
            f"Installed are: {known}.",
            "engine",
        )
    return cast(BackendPlugin, installed[name].load())


def locate(environ: Mapping[str, str], settings: Mapping[str, JsonValue] = {}) -> Target:
    """By the environment alone. `settings.backend` honours a home's config.toml too."""
    return plugin(environ.get(BACKEND_VARIABLE) or DEFAULT_BACKEND).locate(environ, settings)


@contextlib.asynccontextmanager
async def open_target(target: Target, cache: Path) -> AsyncIterator[Backend]:
    """A back end, for a program that works with no supervisor."""
    async with contextlib.aclosing(await plugin(target.backend).connect(target, cache)) as backend:
        yield backend


def open_backend(
    environ: Mapping[str, str], cache: Path, settings: Mapping[str, JsonValue] = {}
) -> contextlib.AbstractAsyncContextManager[Backend]:
    return open_target(locate(environ, settings), cache)
