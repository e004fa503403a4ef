"""Applying an operator's changes to a spec."""

from collections.abc import Callable
from typing import TypeVar

from sandtower.core.errors import UsageError
from sandtower.core.model import Model
from sandtower.core.spec import Adjustment, ModelSpec, NetworkSpec, TaskSpec
from sandtower.core.units import format_cost, format_duration, format_size

M = TypeVar("M", bound=Model)

_FORMATS: dict[str, Callable[[float], str]] = {
    "memory": format_size,
    "workspace": format_size,
    "time_limit": format_duration,
    "block_timeout": format_duration,
    "model_patience": format_duration,
    "calls_per_minute": "{:g}".format,
    "cost_budget": format_cost,
}


def adjusted(spec: TaskSpec, change: Adjustment) -> TaskSpec:
    given = change.model_dump(exclude_none=True)
    sandbox = _with(spec.sandbox, given)
    if change.workspace is not None:
        if change.workspace < spec.sandbox.workspace:
            raise UsageError("A workspace can only grow, since its files must still fit.")
        sandbox = _with(sandbox, {"memory": max(sandbox.memory, 2 * change.workspace)})
    model = _model(spec.model, change)
    parts = {"sandbox": sandbox, "model": model, "budget": _with(spec.budget, given)}
    return _with(spec, {**parts, "network": _network(spec.network, change)})


def describe(change: Adjustment) -> str:
    """Such as "memory 2G, max turns 40"."""
    return ", ".join(
        f"{name.replace('_', ' ')} {_FORMATS[name](value) if name in _FORMATS else value}"
        for name, value in change.model_dump(exclude_none=True).items()
    )


def _model(model: ModelSpec, change: Adjustment) -> ModelSpec:
    if change.model is not None and change.model != model.name:
        of_old_model = dict.fromkeys(("price", "context_window", "api", "reasoning_effort"))
        model = _with(model, {**of_old_model, "name": change.model, "scripted": False})
        if model.component:
            config = {**model.component.get("config", {}), "model": change.model}
            model = _with(model, {"component": {**model.component, "config": config}})
    given = change.model_dump(exclude_none=True)
    return _with(model, {name.removeprefix("model_"): value for name, value in given.items()})


def _network(network: NetworkSpec, change: Adjustment) -> NetworkSpec:
    if change.network == "none":
        return NetworkSpec()
    mode, allow = change.network or network.mode, network.allow
    if change.allow_host is not None:
        mode = "allowlist" if mode == "none" else mode
        allow = tuple(dict.fromkeys((*allow, change.allow_host)))
    return NetworkSpec(mode=mode, allow=allow)


def _with(value: M, changes: dict[str, object]) -> M:
    fields = type(value).model_fields
    return value.model_copy(update={name: new for name, new in changes.items() if name in fields})
