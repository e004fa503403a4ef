"""Every task setting, and layers of them: one from each flag set, file, profile or environment."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, get_args

from sandtower.core.errors import UsageError
from sandtower.core.spec import Api, ApprovalMode, Effort, NetworkMode
from sandtower.core.units import MIB
from sandtower.settings import paths, values
from sandtower.settings.component import read_component
from sandtower.settings.place import Place
from sandtower.settings.rules import read_rules


class Rank(IntEnum):
    """The higher wins."""

    CONFIG = 1
    ENVIRONMENT = 2
    PROFILE = 3
    FILE = 4
    TASK = 5
    FLAG = 6


@dataclass(frozen=True)
class Given:
    value: Any
    place: Place
    rank: Rank


Layer = dict[str, Given]


def _price(raw: object) -> tuple[float, float]:
    if isinstance(raw, Mapping) and set(raw) == {"input", "output"}:
        raw = [raw["input"], raw["output"]]
    pair = [] if isinstance(raw, Mapping) else values.items(raw)
    if len(pair) != 2:
        raise UsageError("give the dollars for a million tokens in, and out, such as [0.25, 2].")
    return values.dollars(pair[0], least=0), values.dollars(pair[1], least=0)


def _optional(parse: Callable[[object], object]) -> Callable[[object], object]:
    """Lets a stronger layer take away what a weaker one set."""
    return lambda raw: None if str(raw).strip().lower() == "none" else parse(raw)


_PLAIN: dict[str, Callable[[object], object]] = {
    "prompt": values.text,
    "name": values.label,
    "profile": values.label,
    "parallel": values.count(1, 100_000),
    "batch_cost_budget": _optional(values.dollars),
    "model": values.label,
    "base_url": values.public_url,
    "price": _price,
    "model_idle_timeout": values.duration,
    "model_retries": _optional(values.count(0, 100)),
    "model_patience": values.duration,
    "api": values.choice(get_args(Api)),
    "reasoning_effort": values.choice(get_args(Effort)),
    "context_window": _optional(values.count(256, 10**9)),
    "max_calls": _optional(values.count(1, 100_000)),
    "calls_per_minute": _optional(values.number(0.01, 10**7)),
    "approve": values.choice(get_args(ApprovalMode)),
    "approval_expiry": _optional(values.duration),
    "max_turns": values.count(1, 100_000),
    "token_budget": _optional(values.count(1, 10**12)),
    "cost_budget": _optional(values.dollars),
    "time_limit": values.duration,
    "block_timeout": values.duration,
    "image": values.word,
    "memory": values.size(32 * MIB),
    "cpus": values.number(0.01, 1024),
    "pids": values.count(8, 4_194_304),
    "workspace": values.size(MIB),
    "setup": values.text,
    "runtime": values.word,
    "gpus": _optional(values.gpus),
    "env": values.variables,
    "network": values.choice(get_args(NetworkMode)),
    "allow_host": values.listed(values.host),
}
_WITH_PATHS: dict[str, Callable[[object, Path], object]] = {
    "inputs": paths.inputs,
    "mount": paths.mounts,
    "team": paths.host_code,
    "tools": paths.tools,
    "notify": paths.command,
}
_TABLES: dict[str, Callable[[object, Place], object]] = {
    "component": read_component,
    "rules": read_rules,
}

KEYS = (*_PLAIN, *_WITH_PATHS, *_TABLES)
BATCH_KEYS = ("parallel", "batch_cost_budget")
SHARED_KEYS = tuple(key for key in KEYS if key not in ("prompt", "name"))
ALIASES = {"input": "inputs", "mounts": "mount", "allow_hosts": "allow_host", "tool": "tools"}


def read_layer(raw: object, place: Place, rank: Rank, known: Collection[str] = KEYS) -> Layer:
    layer = {}
    for key, value, at in place.entries(raw, known, ALIASES):
        # A prompt such as `null` is text like any other.
        if not values.is_unset(value) or (key == "prompt" and value):
            layer[key] = Given(_read(key, value, at), at, rank)
    if value_of(layer, "allow_host") and value_of(layer, "network") == "none":
        raise layer["allow_host"].place.refuse(
            "the network is none, so no host can be allowed. Drop one of the two."
        )
    return layer


def _read(key: str, raw: object, place: Place) -> object:
    if key in _TABLES:
        return _TABLES[key](raw, place)
    if key in _WITH_PATHS:
        read: Callable[..., object] = _WITH_PATHS[key]
        return place.parse(partial(read, folder=place.folder), raw)
    return place.parse(_PLAIN[key], raw)


def value_of(layer: Layer, key: str, default: Any = None) -> Any:
    return layer[key].value if key in layer else default


def join_defaults(at_top: Layer, defaults: Layer) -> Layer:
    """A file may give its defaults at its top, in a `defaults` table, or some in each."""
    for key in sorted(at_top.keys() & defaults.keys()):
        raise defaults[key].place.refuse("this is also set at the top of the file. Keep one.")
    return {**at_top, **defaults}


def merge(*layers: Layer) -> Layer:
    """Weakest first. A value replaces a weaker one, but rules add up, so none can be shed."""
    merged: Layer = {}
    for layer in layers:
        rules = value_of(merged, "rules")
        merged.update(layer)
        if rules and (added := layer.get("rules")):
            every = tuple(dict.fromkeys((*rules, *added.value)))
            merged["rules"] = Given(every, added.place, added.rank)
        if value_of(layer, "allow_host") and value_of(merged, "network", "none") == "none":
            merged["network"] = Given(
                "allowlist", layer["allow_host"].place, layer["allow_host"].rank
            )
    return merged
