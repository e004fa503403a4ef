"""The back end that a home's config.toml and an environment mean."""

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from pydantic import JsonValue

from sandtower.core.errors import UsageError
from sandtower.sandbox.api import Backend, Target
from sandtower.sandbox.plugins import BACKEND_VARIABLE, DEFAULT_BACKEND, open_target, plugin
from sandtower.settings.home import Home

CLUSTER = "kubernetes"  # the one back end that has a table of settings


@dataclass(frozen=True)
class BackendChoice:
    """A back end's name, with its table of config.toml."""

    name: str
    settings: Mapping[str, JsonValue]
    folders: tuple[str, ...] = ()  # those at which the settings mount volumes

    def locate(self, environ: Mapping[str, str]) -> Target:
        target = plugin(self.name).locate(environ, self.settings)
        return target.model_copy(update={"folders": self.folders}) if self.folders else target


def choose_backend(home: Home, environ: Mapping[str, str]) -> BackendChoice:
    """Raises if a broken config.toml has a say, so that no work goes where it was not meant to."""
    named = environ.get(BACKEND_VARIABLE)
    if named != CLUSTER and (named or not os.path.lexists(home.config)):
        return BackendChoice(named or DEFAULT_BACKEND, {})
    # Every command comes here, and this import takes longer than some of them.
    from sandtower.settings.config import load_config

    try:
        config = load_config(home)
    except UsageError as error:
        raise UsageError(str(error), "settings") from None
    if (name := named or config.backend) != CLUSTER:
        return BackendChoice(name, {})
    cluster = config.kubernetes
    return BackendChoice(name, cluster.model_dump(mode="json"), tuple(cluster.claims.values()))


def locate_backend(home: Home, environ: Mapping[str, str]) -> Target:
    return choose_backend(home, environ).locate(environ)


def open_home_backend(
    home: Home, environ: Mapping[str, str] = os.environ
) -> AbstractAsyncContextManager[Backend]:
    """For a program that works with no supervisor."""
    return open_target(locate_backend(home, environ), home.cache)
