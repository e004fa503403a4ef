"""The order of precedence: flags, task file, profile, environment, config.toml."""

from collections.abc import Collection, Mapping
from pathlib import Path

from sandtower.settings.config import Config
from sandtower.settings.environment import environment_layer
from sandtower.settings.keys import KEYS, Layer, Rank, merge, read_layer
from sandtower.settings.place import Place, Steps

_FLAGS = {"inputs": "input", "tools": "tool"}


def flag_layer(flags: Mapping[str, object], cwd: Path, known: Collection[str] = KEYS) -> Layer:
    return read_layer(flags, Place(_flag, cwd), Rank.FLAG, known)


def _flag(steps: Steps) -> str:
    return "--" + _FLAGS.get(str(steps[0]), str(steps[0])).replace("_", "-")


class Layers:
    def __init__(
        self, config: Config, environ: Mapping[str, str], cwd: Path, flags: Mapping[str, object]
    ) -> None:
        self._config = config
        self.flags = flag_layer(flags, cwd)
        self._below = merge(config.defaults, environment_layer(environ, cwd))

    def merge(self, *from_file: Layer) -> Layer:
        above = (*from_file, self.flags)
        naming = next((layer for layer in reversed(above) if "profile" in layer), self._below)
        return merge(self._below, self._config.profile(naming), *above)
