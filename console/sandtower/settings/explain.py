"""Each setting's value, and where it came from."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sandtower.core.model import Model
from sandtower.core.text import visible
from sandtower.sandbox.plugins import BACKEND_VARIABLE
from sandtower.settings import build, table
from sandtower.settings.cluster import describe_cluster
from sandtower.settings.config import Config, load_config
from sandtower.settings.display import DURATION, PLAIN, SIZE, describe_server
from sandtower.settings.environment import API_KEY, BASE_URL
from sandtower.settings.home import Home
from sandtower.settings.layer import Layer, Rank, values_of
from sandtower.settings.place import SettingPlace
from sandtower.settings.precedence import Precedence
from sandtower.settings.values import url_holds_secret

_HIDDEN, _DEFAULT = "set (hidden)", "default"
_SIZE_LIMITS = (
    "prompt",
    "code",
    "task_file",
    "model_output",
    "kept_output",
    "tool_data",
    "message",
)

_Row = tuple[str, str, str]


class ShownSetting(Model):
    """A row of `sandtower config`."""

    key: str
    value: str
    source: str

    @property
    def is_given(self) -> bool:
        return self.source != _DEFAULT


def explain(
    home: Home, environ: Mapping[str, str], profile: str | None = None
) -> list[ShownSetting]:
    config = load_config(home)
    layer = Precedence(config, environ, Path(), {"profile": profile}).merge()
    has_key = bool(environ.get(API_KEY, "").strip())
    rows = [
        ("api_key", _HIDDEN, API_KEY) if has_key else ("api_key", "none", _DEFAULT),
        *_task_settings(layer, environ),
        *_rules(config, layer),
        _backend(config, environ),
        *_other_settings(config),
    ]
    return [
        ShownSetting(key=visible(key), value=visible(value), source=visible(source))
        for key, value, source in rows
    ]


def _task_settings(layer: Layer, environ: Mapping[str, str]) -> Iterator[_Row]:
    """With the values that a task would get, where one setting decides another."""
    written = table.defaults() | values_of(layer)
    model = build.model_spec(layer)
    found = written | build.memory_and_workspace(layer)
    found |= {"model": model.name, "base_url": model.base_url, "component": model.component}
    sources = {key: _source(given.place, given.rank, layer) for key, given in layer.items()}
    if model.component is None:
        sources.pop("component", None)
    elif "model" not in layer or model.name != written["model"]:
        sources["model"] = sources["component"]
    if "workspace" not in layer:
        sources["workspace"] = "half of the memory"
    elif found["memory"] != written["memory"]:
        sources["memory"] = "twice the workspace"
    if "base_url" in layer and layer["base_url"].rank == Rank.ENVIRONMENT:
        url = environ[BASE_URL].strip()
        found["base_url"] = _HIDDEN if "@" in url or url_holds_secret(url) else url
    for key in table.SHARED_KEYS:
        if key != "rules":
            yield key, table.SETTINGS[key].shown.exact(found[key]), sources.get(key, _DEFAULT)


def _rules(config: Config, layer: Layer) -> Iterator[_Row]:
    for holder in (config.defaults, config.profile(layer)):
        if given := holder.get("rules"):
            for number, rule in enumerate(given.value):
                source = _source(given.place.at(number), given.rank, layer)
                yield f"rules.{rule.name}", PLAIN.exact(rule), source


def _backend(config: Config, environ: Mapping[str, str]) -> _Row:
    if named := environ.get(BACKEND_VARIABLE):
        return "backend", named, BACKEND_VARIABLE
    place = config.places.get("backend")
    return "backend", config.backend, place.position if place else _DEFAULT


def _other_settings(config: Config) -> Iterator[_Row]:
    shown = {
        "slots": PLAIN.exact(config.slots),
        "idle_exit": DURATION.exact(config.idle_exit),
        "rescue_time": DURATION.exact(config.rescue_time),
        "theme": PLAIN.exact(config.theme),
    }
    for name, limit in config.limits:
        shown[f"limits.{name}"] = SIZE.exact(limit) if name in _SIZE_LIMITS else str(limit)
    shown |= {f"kubernetes.{key}": value for key, value in describe_cluster(config.kubernetes)}
    shown |= {f"mcp.{name}": describe_server(server) for name, server in config.servers.items()}
    shown |= {f"keys.{action}": keys for action, keys in config.keys.items()}
    for key, value in shown.items():
        yield key, value, config.places[key].position if key in config.places else _DEFAULT


def _source(place: SettingPlace, rank: Rank, layer: Layer) -> str:
    if rank == Rank.PROFILE:
        return f"profile {layer['profile'].value} ({place.position})"
    return place.position
