"""Applying an operator's changes to a spec."""

from collections.abc import Mapping

from sandtower.core.errors import UsageError
from sandtower.core.spec import Adjustment, ModelSpec, NetworkSpec, TaskSpec
from sandtower.settings.table import SETTINGS, fields_of

# They were chosen for one model, and may be wrong for another.
_OF_ONE_MODEL = ("price", "context_window", "api", "reasoning_effort")


def adjusted(spec: TaskSpec, change: Adjustment) -> TaskSpec:
    given = change.model_dump(exclude_none=True)
    if change.workspace is not None:
        if change.workspace < spec.sandbox.workspace:
            raise UsageError("A workspace can only grow, since its files must still fit.")
        given["memory"] = max(change.memory or spec.sandbox.memory, 2 * change.workspace)
    if change.model is not None and change.model != spec.model.name:
        spec = spec.model_copy(update={"model": _other_model(spec.model, change.model)})
    network = _network(spec.network, change)
    given |= {"network": network.mode, "allow_host": network.allow}
    return _with_settings(spec, given)


def describe(change: Adjustment) -> str:
    """Such as "memory 2G, max turns 40"."""
    return ", ".join(
        f"{key.replace('_', ' ')} {SETTINGS[key].shown.brief(value)}"
        for key, value in change.model_dump(exclude_none=True).items()
    )


def _with_settings(spec: TaskSpec, given: Mapping[str, object]) -> TaskSpec:
    changes = fields_of("", given)
    for name, part in spec:
        if fields := fields_of(name, given):
            changes[name] = part.model_copy(update=fields)
    return spec.model_copy(update=changes)


def _other_model(model: ModelSpec, name: str) -> ModelSpec:
    changes = {**dict.fromkeys(_OF_ONE_MODEL), "name": name, "scripted": False}
    if model.component:
        config = {**model.component.get("config", {}), "model": name}
        changes["component"] = {**model.component, "config": config}
    return model.model_copy(update=changes)


def _network(network: NetworkSpec, change: Adjustment) -> NetworkSpec:
    """A host is added to those that are allowed, and turns the network on."""
    if change.network == "none":
        return NetworkSpec()
    mode, allow = change.network or network.mode, network.allow
    if change.allow_host is not None:
        mode = "allowlist" if mode == "none" else mode
        allow = tuple(dict.fromkeys((*allow, change.allow_host)))
    return NetworkSpec(mode=mode, allow=allow)
