"""Sandtower: a terminal operations console for fleets of sandboxed AutoGen teams."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sandtower.core.errors import SandtowerError
    from sandtower.library.executor import SandboxExecutor
    from sandtower.library.results import SandboxResult
    from sandtower.teams.usercode.context import TeamContext

__all__ = ["SandboxExecutor", "SandboxResult", "SandtowerError", "TeamContext", "__version__"]
__version__ = "0.2.0"

# Loaded on first use, since AutoGen takes seconds to import and every command passes through here.
_MODULES = {
    "SandboxExecutor": "sandtower.library.executor",
    "SandboxResult": "sandtower.library.results",
    "SandtowerError": "sandtower.core.errors",
    "TeamContext": "sandtower.teams.usercode.context",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
