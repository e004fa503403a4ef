"""Layers of settings: one from each set of flags, file, profile or environment."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sandtower.settings import values
from sandtower.settings.place import SettingPlace
from sandtower.settings.table import ALIASES, KEYS, SETTINGS


class Rank(IntEnum):
    """Where a value came from. A higher rank wins over a lower one."""

    CONFIG = 1
    ENVIRONMENT = 2
    PROFILE = 3
    FILE = 4
    TASK = 5
    FLAG = 6


@dataclass(frozen=True)
class Given:
    """A setting's value, with where it was written."""

    value: Any
    place: SettingPlace
    rank: Rank


Layer = dict[str, Given]


def read_layer(
    raw: object, place: SettingPlace, rank: Rank, known: Collection[str] = KEYS
) -> Layer:
    layer = {}
    for key, value, at in place.entries(raw, known, ALIASES):
        # A prompt such as `null` is text like any other.
        if not values.is_unset(value) or (key == "prompt" and value):
            layer[key] = Given(SETTINGS[key].read(value, at), at, rank)
    if value_of(layer, "allow_host") and value_of(layer, "network") == "none":
        raise layer["allow_host"].place.refuse(
            "the network is none, so no host can be allowed. Drop one of the two."
        )
    return layer


def value_of(layer: Layer, key: str, default: Any = None) -> Any:
    return layer[key].value if key in layer else default


def values_of(layer: Layer) -> dict[str, Any]:
    return {key: given.value for key, given in layer.items()}


def join_defaults(at_top: Layer, defaults: Layer) -> Layer:
    """A file may give its defaults at its top, in a `defaults` table, or some in each."""
    if in_both := at_top.keys() & defaults.keys():
        raise defaults[min(in_both)].place.refuse(
            "this is also set at the top of the file. Keep one."
        )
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
            hosts = layer["allow_host"]
            merged["network"] = Given("allowlist", hosts.place, hosts.rank)
    return merged
