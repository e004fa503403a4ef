"""Each setting's value, and where it came from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sandtower.core.model import Model
from sandtower.core.spec import (
    ApprovalSpec,
    Budget,
    HostCode,
    Mount,
    NetworkSpec,
    Rule,
    SandboxSpec,
)
from sandtower.core.text import visible
from sandtower.core.units import KIB, format_size
from sandtower.settings import build
from sandtower.settings.config import load_config
from sandtower.settings.environment import API_KEY, BASE_URL
from sandtower.settings.home import Home
from sandtower.settings.keys import SHARED_KEYS, Given, Layer, Rank, value_of
from sandtower.settings.layers import Layers
from sandtower.settings.values import url_holds_secret

_SIZES = {"memory", "workspace"} | {
    f"limits.{name}" for name in ("prompt", "code", "task_file", "model_output", "kept_output")
}
_DURATIONS = {
    "time_limit",
    "block_timeout",
    "model_idle_timeout",
    "model_patience",
    "approval_expiry",
    "idle_exit",
}


class Setting(Model):
    key: str
    value: str
    source: str


def explain(home: Home, environ: Mapping[str, str], profile: str | None = None) -> list[Setting]:
    config = load_config(home)
    layer = Layers(config, environ, Path(), {"profile": profile}).merge()
    found = _values(layer)
    sources = {key: _source(given, layer) for key, given in layer.items()}
    if found["component"] is None:
        sources.pop("component", None)
    elif found["model"] != value_of(layer, "model"):
        sources["model"] = sources["component"]
    if "workspace" not in layer:
        sources["workspace"] = "half of the memory"
    elif found["memory"] != value_of(layer, "memory", SandboxSpec().memory):
        sources["memory"] = "twice the workspace"
    if sources.get("base_url") == BASE_URL:
        url = environ[BASE_URL].strip()
        found["base_url"] = "set (hidden)" if "@" in url or url_holds_secret(url) else url
    if environ.get(API_KEY, "").strip():
        found["api_key"], sources["api_key"] = "set (hidden)", API_KEY
    del found["rules"]
    for given in filter(None, (config.defaults.get("rules"), config.profile(layer).get("rules"))):
        for number, rule in enumerate(given.value):
            found[f"rules.{rule.name}"] = rule
            where = Given(rule, given.place.at(number), given.rank)
            sources[f"rules.{rule.name}"] = _source(where, layer)
    found |= {"slots": config.slots, "idle_exit": config.idle_exit, "theme": config.theme}
    found |= {f"limits.{name}": value for name, value in config.limits}
    found |= {f"keys.{name}": value for name, value in config.keys.items()}
    sources |= {key: _line(str(place), place.steps[-1]) for key, place in config.places.items()}
    return [
        Setting(
            key=visible(key),
            value=visible(_show(key, value)),
            source=visible(sources.get(key, "default")),
        )
        for key, value in found.items()
    ]


def _values(layer: Layer) -> dict[str, Any]:
    parts = (
        (build.APPROVAL, ApprovalSpec()),
        (build.BUDGET, Budget()),
        (build.SANDBOX, SandboxSpec()),
        (build.NETWORK, NetworkSpec()),
    )
    defaults = {key: getattr(part, name) for keys, part in parts for name, key in keys.items()}
    found = {key: value_of(layer, key, defaults.get(key)) for key in ("api_key", *SHARED_KEYS)}
    model = build.model_spec(layer)
    found |= {key: getattr(model, name) for name, key in build.MODEL.items()}
    return found | build.memory_and_workspace(layer)


def _source(given: Given, layer: Layer) -> str:
    keys = [step for step in given.place.steps if isinstance(step, str)]
    where = _line(str(given.place), keys[-1])
    return f"profile {layer['profile'].value} ({where})" if given.rank == Rank.PROFILE else where


def _line(place: str, key: object) -> str:
    return place.removesuffix(f", {key}")


def _show(key: str, value: object) -> str:
    match value:
        case None | ():
            return "none"
        case int() if key in _SIZES:
            return format_size(value).lower() if value >= KIB else str(value)
        case float() if key in _DURATIONS:
            return _exact_duration(value)
        case float():
            return f"{value:g}"
        case tuple():
            return ", ".join(_show(key, item) for item in value)
        case Mount():
            return f"{value.source}:{value.target}:{'rw' if value.writable else 'ro'}"
        case HostCode():
            return value.target
        case Rule():
            terms = value.model_dump(exclude_none=True, exclude={"name", "action"})
            return " ".join([value.action, *(f"{k}={json.dumps(v)}" for k, v in terms.items())])
        case dict():
            return json.dumps(value)
    return str(value)


def _exact_duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("m", 60)):
        if seconds % length == 0:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"
