"""config.toml: the user's defaults, profiles and rules, and the console's own settings."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sandtower.core.cluster import ClusterSettings
from sandtower.core.errors import UsageError
from sandtower.core.spec import DEFAULT_SLOTS, Limits, McpServer, Rule
from sandtower.core.units import KIB, MIB
from sandtower.sandbox.plugins import DEFAULT_BACKEND, installed_backends
from sandtower.settings import values
from sandtower.settings.cluster import read_cluster
from sandtower.settings.decoding import decode
from sandtower.settings.home import Home
from sandtower.settings.layer import Given, Layer, Rank, join_defaults, read_layer, value_of
from sandtower.settings.place import SettingPlace, shown, suggest_name
from sandtower.settings.rules import read_rule
from sandtower.settings.servers import read_servers
from sandtower.settings.table import ALIASES, SHARED_KEYS
from sandtower.settings.tomltext import parse_toml

T = TypeVar("T")

_LARGEST = 4 * MIB


def _backend(raw: object) -> str:
    name = values.word(raw).lower()
    if name != DEFAULT_BACKEND and name not in (installed := installed_backends()):
        raise UsageError(f"no back end {shown(raw)} is installed. {suggest_name(name, installed)}")
    return name


_OWN: dict[str, Callable[[object], object]] = {
    "backend": _backend,
    "slots": values.count(1, 10_000),
    "theme": values.label,
    "idle_exit": values.duration,
    "rescue_time": values.duration,
}
_LIMITS: dict[str, Callable[[object], int]] = {
    "prompt": values.size(1),
    "code": values.size(1),
    "blocks": values.count(1, 10**9),
    "task_file": values.size(1),
    "tasks": values.count(1, 10**9),
    "files": values.count(1, 10**9),
    "model_output": values.size(KIB),
    "kept_output": values.size(KIB),
    "tool_data": values.size(KIB),
    "tool_calls": values.count(1, 10**9),
    "message": values.size(MIB),
}
_TOP_KEYS = (*_OWN, "defaults", "profiles", "limits", "keys", "kubernetes", *SHARED_KEYS)
_PROFILE_KEYS = tuple(key for key in SHARED_KEYS if key != "profile")


@dataclass(frozen=True)
class Config:
    """All that config.toml holds, checked."""

    backend: str = DEFAULT_BACKEND
    kubernetes: ClusterSettings = field(default_factory=ClusterSettings)
    slots: int = DEFAULT_SLOTS
    theme: str | None = None
    idle_exit: float = 600.0
    rescue_time: float = 1800.0
    keys: dict[str, str] = field(default_factory=dict)  # the console's actions, and their keys
    limits: Limits = field(default_factory=Limits)
    defaults: Layer = field(default_factory=dict)
    profiles: dict[str, Layer] = field(default_factory=dict)
    servers: dict[str, McpServer] = field(default_factory=dict)
    places: dict[str, SettingPlace] = field(default_factory=dict)  # such as that of `keys.kill`

    @property
    def rules(self) -> tuple[Rule, ...]:
        rules: tuple[Rule, ...] = value_of(self.defaults, "rules", ())
        return rules

    def profile(self, layer: Layer) -> Layer:
        """The profile that a layer names, if any."""
        if (named := layer.get("profile")) is None:
            return {}
        return _look_up(named.value, self.profiles, "profile", "profiles", named.place)

    def with_servers(self, layer: Layer) -> Layer:
        """The layer, with the MCP servers that it names in place of their names."""
        if (named := layer.get("mcp")) is None:
            return layer
        servers = tuple(
            _look_up(name, self.servers, "MCP server", "mcp", named.place) for name in named.value
        )
        return layer | {"mcp": Given(servers, named.place, named.rank)}


def _look_up(name: str, defined: dict[str, T], what: str, table: str, place: SettingPlace) -> T:
    if name in defined:
        return defined[name]
    advice = suggest_name(name, defined) if defined else f"Add [{table}.{name}] to config.toml."
    raise place.refuse(f"there is no {what} '{name}'. {advice}")


def load_config(home: Home) -> Config:
    return parse_config(read_config(home.config), home.config)


def read_config(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Mend it, or move it away."
        ) from None
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is too large to be a settings file. Move it away.")
    return decode(data, str(path))


def parse_config(text: str, path: Path) -> Config:
    document, place = parse_toml(text, str(path), path.parent)
    fields: dict[str, Any] = {}
    places: dict[str, SettingPlace] = {}
    at_top: dict[str, object] = {}
    defaults: Layer = {}
    for key, raw, at in place.entries(document, _TOP_KEYS, ALIASES):
        if key in _OWN:
            fields[key], places[key] = at.parse(_OWN[key], raw), at
        elif key == "defaults":
            defaults = _read_settings(raw, at, Rank.CONFIG, SHARED_KEYS)
        elif key == "profiles":
            fields[key] = {
                name: _read_settings(table, at.at(name), Rank.PROFILE, _PROFILE_KEYS)
                for name, table in at.table(raw).items()
            }
        elif key == "mcp":
            fields["servers"] = read_servers(raw, at)
            places.update({f"mcp.{name}": at.at(name) for name in fields["servers"]})
        elif key == "kubernetes":
            _refuse_misplaced(raw, at)
            fields[key], given = read_cluster(raw, at)
            places.update({f"kubernetes.{name}": where for name, where in given.items()})
        elif key == "limits":
            limits = {}
            for name, value, where in list(at.entries(raw, _LIMITS)):
                limits[name] = where.parse(_LIMITS[name], value)
                places[f"limits.{name}"] = where
            fields[key] = Limits(**limits)
        elif key == "keys":
            fields[key] = {name: at.at(name).parse(_keys, v) for name, v in at.table(raw).items()}
            places.update({f"keys.{name}": at.at(name) for name in fields[key]})
        else:
            at_top[str(at.steps[-1])] = raw
    defaults = join_defaults(read_layer(at_top, place, Rank.CONFIG), defaults)
    config = Config(**fields, places=places, defaults=defaults)
    config.profile(config.defaults)  # refuses a default profile that does not exist
    for layer in (config.defaults, *config.profiles.values()):
        config.with_servers(layer)  # and so for a server
    return config


def _read_settings(raw: object, place: SettingPlace, rank: Rank, known: tuple[str, ...]) -> Layer:
    _refuse_misplaced(raw, place)
    return read_layer(raw, place, rank, known)


def _refuse_misplaced(raw: object, place: SettingPlace) -> None:
    if misplaced := _OWN.keys() & place.table(raw).keys():
        at = place.at(min(misplaced))
        raise at.refuse("this belongs at the top of the file, above the first [table].")


def _keys(raw: object) -> str:
    return ",".join(map(values.word, raw)) if isinstance(raw, list) else values.label(raw)


def parse_rule(toml_text: str) -> Rule:
    """One rule, with or without its `[[rules]]` line."""
    document, place = parse_toml(toml_text, "The rule", Path(os.sep))
    if list(document) != ["rules"] or not isinstance(document["rules"], list):
        return read_rule(document, place)
    if len(document["rules"]) != 1:
        raise UsageError("Write one rule at a time.")
    return read_rule(document["rules"][0], place.at("rules").at(0))


def format_rule(rule: Rule) -> str:
    from sandtower.settings.editing import rule_table

    return "[[rules]]\n" + rule_table(rule).as_string()


def append_rule(home: Home, rule: Rule) -> None:
    """Adding the same rule again changes nothing. Another rule of that name is refused."""
    from sandtower.settings.editing import add_rule, rewrite

    checked = parse_rule(format_rule(rule))

    def change(text: str) -> str:
        existing = parse_config(text, home.config).rules
        if checked in existing:
            return text
        if any(other.name == rule.name for other in existing):
            raise UsageError(f'There is already a rule named "{rule.name}". Choose another name.')
        changed = add_rule(text, checked)
        parse_config(changed, home.config)
        return changed

    rewrite(home, read_config, change)


def save_theme(home: Home, name: str) -> None:
    from sandtower.settings.editing import rewrite, set_key

    def change(text: str) -> str:
        if parse_config(text, home.config).theme == name:
            return text
        return set_key(text, "theme", values.label(name))

    rewrite(home, read_config, change)
