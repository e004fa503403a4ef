"""Reading the `[kubernetes]` table of config.toml, by the rules that a cluster has for names."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sandtower.core.cluster import ClusterSettings, Toleration
from sandtower.core.errors import UsageError
from sandtower.sandbox.images.facts import check_reference
from sandtower.sandbox.mounts import check_mount_point, normal, within
from sandtower.settings import values
from sandtower.settings.place import SettingPlace, shown

_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_LABEL_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LOWER = "Use lower-case letters, digits and hyphens"
_TOLERATION_ALIASES = {"tolerationseconds": "seconds", "toleration_seconds": "seconds"}
_ALIASES = {"nodeselector": "node_selector", "imagepullsecrets": "pull_secrets"}


def read_cluster(
    raw: object, place: SettingPlace
) -> tuple[ClusterSettings, dict[str, SettingPlace]]:
    """The settings, and the place of each that is given."""
    fields: dict[str, Any] = {}
    places = {}
    for key, value, at in place.entries(raw, ClusterSettings.model_fields, _ALIASES):
        places[key] = at
        if key == "node_selector":
            fields[key] = _selector(value, at)
        elif key == "tolerations":
            fields[key] = _tolerations(value, at)
        elif key == "claims":
            fields[key] = _claims(value, at)
        else:
            fields[key] = at.parse(_PLAIN[key], value)
    return ClusterSettings(**fields), places


def describe_cluster(settings: ClusterSettings) -> Iterator[tuple[str, str]]:
    """Each key, with its value in one line."""
    for key, value in settings:
        if key == "tolerations":
            value = ", ".join(map(_describe_toleration, value))
        elif isinstance(value, dict):
            value = ", ".join(f"{name}={item}" for name, item in value.items())
        elif isinstance(value, tuple):
            value = ", ".join(value)
        yield key, str(value or "none")


def _describe_toleration(toleration: Toleration) -> str:
    value = f"={toleration.value}" if toleration.operator == "Equal" else ""
    effect = f":{toleration.effect}" if toleration.effect else ""
    seconds = "" if toleration.seconds is None else f" for {toleration.seconds}s"
    return f"{toleration.key or 'any taint'}{value}{effect}{seconds}"


def _name(what: str, pattern: str, longest: int, advice: str) -> Callable[[object], str]:
    def parse(raw: object) -> str:
        name = values.text(raw).strip()
        if len(name) > longest or not re.fullmatch(pattern, name):
            raise UsageError(f"{shown(raw)} is not {what}. {advice}.")
        return name

    return parse


_label_key = _name(
    "a label's or a taint's key",
    rf"(?:{_DNS_NAME}/)?{_LABEL_WORD}",
    317,
    "Write it like pool, or like example.com/pool",
)
_claim_name = _name("a volume claim's name", _DNS_NAME, 253, _LOWER)
_label_word = _name(
    "a label's or a taint's value",
    _LABEL_WORD,
    63,
    "Use at most 63 letters, digits, dots, hyphens and underscores",
)


def _label_value(raw: object) -> str:
    """A cluster knows only text here, where TOML reads `true` and `3` as something else."""
    if isinstance(raw, bool):
        return str(raw).lower()
    return "" if raw == "" else _label_word(raw)


def _share(raw: object) -> float:
    try:
        share = values.number(0, 1)(raw)
    except UsageError:
        share = 0
    if not share:
        raise UsageError(f"{shown(raw)} is not a share above 0 and at most 1, written like 0.25.")
    return share


def _spelled(*options: str) -> Callable[[object], str]:
    def parse(raw: object) -> str:
        for option in options:
            if option.lower() == str(raw).strip().lower():
                return option
        raise UsageError(f"{shown(raw)} is not one of {', '.join(filter(None, options))}.")

    return parse


def _selector(raw: object, place: SettingPlace) -> dict[str, str]:
    selector = {}
    for key, value in place.table(raw).items():
        at = place.at(key)
        if isinstance(value, Mapping):
            raise at.refuse('put a key that has dots in quotes, as in "example.com/pool" = "a".')
        selector[at.parse(_label_key, key)] = at.parse(_label_value, value)
    return selector


def _tolerations(raw: object, place: SettingPlace) -> tuple[Toleration, ...]:
    if not isinstance(raw, list):
        raise place.refuse(
            f"expected a list of tables, not {shown(raw)}. "
            "Start each with [[kubernetes.tolerations]]."
        )
    return tuple(_toleration(table, place.at(number)) for number, table in enumerate(raw))


def _toleration(raw: object, place: SettingPlace) -> Toleration:
    fields: dict[str, Any] = {
        key: at.parse(_TOLERATION[key], value)
        for key, value, at in place.entries(raw, _TOLERATION, _TOLERATION_ALIASES)
    }
    toleration = Toleration(**fields)
    if toleration.operator == "Equal" and not toleration.key:
        raise place.refuse('give a key, or operator = "Exists" to tolerate every taint.')
    if toleration.operator == "Exists" and toleration.value:
        raise place.refuse('operator = "Exists" takes no value. Leave one of them out.')
    if toleration.seconds is not None and toleration.effect != "NoExecute":
        raise place.refuse('seconds count only with effect = "NoExecute". Add that.')
    return toleration


def _claims(raw: object, place: SettingPlace) -> dict[str, str]:
    if not isinstance(raw, Mapping):
        raise place.refuse('give each claim its folder, as in claims = { datasets = "/data" }.')
    claims: dict[str, str] = {}
    for name, value in raw.items():
        at = place.at(name)
        if isinstance(value, Mapping):
            raise at.refuse('expected a folder, such as "/data". Put a name with dots in quotes.')
        folder = at.parse(_folder, value)
        for other, taken in claims.items():
            if within(folder, taken) or within(taken, folder):
                raise at.refuse(f"{folder} overlaps {taken}, where {other} is. Choose another.")
        claims[at.parse(_claim_name, name)] = folder
    return claims


def _folder(raw: object) -> str:
    if not (folder := values.label(raw)).startswith("/") or ":" in folder:
        raise UsageError(f"{shown(raw)} is not a folder in the sandbox. Write it like /data.")
    check_mount_point(folder)
    return normal(folder)


_PLAIN: dict[str, Callable[[object], object]] = {
    "context": values.label,
    "namespace": _name("a namespace's name", _DNS_LABEL, 63, f"{_LOWER}, at most 63"),
    "image": lambda raw: check_reference(values.text(raw).strip()),
    "pull_secrets": values.listed(_name("a secret's name", _DNS_NAME, 253, _LOWER)),
    "gpu_resource": _name(
        "a resource's name", rf"{_DNS_NAME}/{_LABEL_WORD}", 317, "Write it like nvidia.com/gpu"
    ),
    "reserve_cpu": _share,
    "reserve_memory": _share,
}
_TOLERATION: dict[str, Callable[[object], object]] = {
    "key": lambda raw: "" if raw == "" else _label_key(raw),
    "operator": _spelled("Equal", "Exists"),
    "value": _label_value,
    "effect": _spelled("NoSchedule", "PreferNoSchedule", "NoExecute", ""),
    "seconds": values.count(0, 10**9),
}
