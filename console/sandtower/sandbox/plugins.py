"""Finding back ends, each of which is an entry point in the group `sandtower.backends`."""

import contextlib
import functools
from collections.abc import AsyncIterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import cast

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line
from sandtower.sandbox.api import Backend, BackendPlugin, Target

_GROUP = "sandtower.backends"
_DEFAULT = "docker"


def chosen_backend(environ: Mapping[str, str]) -> str:
    return environ.get("SANDTOWER_BACKEND") or _DEFAULT


@functools.cache
def plugin(name: str) -> BackendPlugin:
    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        known = ", ".join(sorted(installed.names)) or "none, so install Sandtower again"
        raise UsageError(
            f"No back end {one_line(name)!r} is installed. Check SANDTOWER_BACKEND. "
            f"Installed are: {known}.",
            "engine",
        )
    return cast(BackendPlugin, installed[name].load())


def locate(environ: Mapping[str, str]) -> Target:
    return plugin(chosen_backend(environ)).locate(environ)


@contextlib.asynccontextmanager
async def open_backend(environ: Mapping[str, str], cache: Path) -> AsyncIterator[Backend]:
    """The back end that an environment means, for a program that works with no supervisor."""
    target = locate(environ)
    with contextlib.closing(await plugin(target.backend).connect(target, cache)) as backend:
        yield backend
