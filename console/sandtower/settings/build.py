"""From merged settings to a task's spec, with the checks that need the host."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sandtower.core.errors import UsageError
from sandtower.core.spec import (
    ApprovalSpec,
    Budget,
    GradingSpec,
    HostCode,
    Limits,
    ModelSpec,
    Mount,
    NetworkSpec,
    SandboxSpec,
    TaskSpec,
)
from sandtower.core.text import visible
from sandtower.core.units import format_size
from sandtower.settings.home import Home
from sandtower.settings.layer import Given, Layer, value_of, values_of
from sandtower.settings.mounts import plan_mount
from sandtower.settings.paths import portable
from sandtower.settings.table import fields_of


class Builder:
    """Builds the specs of one batch, checking each path once however many tasks share it."""

    def __init__(self, home: Home, environ: Mapping[str, str], limits: Limits) -> None:
        self._home = home
        self._environ = environ
        self._limits = limits
        self._inputs: dict[str, list[str]] = {}
        self._mounts: dict[Mount, Mount] = {}
        self.warnings: dict[str, None] = {}  # in order, each once

    def build(self, layer: Layer) -> TaskSpec:
        self._check_size(layer["prompt"], "prompt", self._limits.prompt)
        if "setup" in layer:
            self._check_size(layer["setup"], "code", self._limits.code)
        if "notes" in layer:
            self._check_size(layer["notes"], "prompt", self._limits.prompt)
        for name in value_of(layer, "env", ()):
            if name not in self._environ:
                raise layer["env"].place.refuse(f"{name} is not set. Export it first.")
        given = values_of(layer)
        fields = fields_of("", given)
        if "inputs" in layer:
            fields["inputs"] = self._find_inputs(layer["inputs"])
            _require_distinct_names(layer["inputs"], fields["inputs"])
        if "team" in layer:
            _check_files(layer["team"], [layer["team"].value])
        if "tools" in layer:
            _check_files(layer["tools"], layer["tools"].value)
        return TaskSpec(
            model=model_spec(layer),
            sandbox=self._sandbox(layer),
            network=self._network(layer),
            approval=ApprovalSpec(**fields_of("approval", given)),
            budget=Budget(**fields_of("budget", given)),
            grading=self._grading(layer),
            limits=self._limits,
            **fields,
        )

    def grading_fields(self, layer: Layer) -> dict[str, Any]:
        """Those fields of a `GradingSpec` that the layer gives."""
        fields = fields_of("grading", values_of(layer))
        for key in layer.keys() & {"expected", "expected_regex"}:
            self._check_size(layer[key], "prompt", self._limits.prompt)
        if "check" in layer:
            self._check_size(layer["check"], "code", self._limits.code)
        if "check_input" in layer:
            fields["check_inputs"] = self._find_inputs(layer["check_input"])
        return fields

    def warn(self, warning: str) -> None:
        self.warnings[visible(warning)] = None

    def _grading(self, layer: Layer) -> GradingSpec:
        grading = GradingSpec(**self.grading_fields(layer))
        if grading.check_inputs and not grading.check:
            self.warn("A task has a check input and no check, so nothing reads it. Add --check.")
            return grading.model_copy(update={"check_inputs": ()})
        return grading

    def _find_inputs(self, given: Given) -> tuple[str, ...]:
        for path in given.value:
            if path not in self._inputs:
                self._inputs[path] = given.place.parse(_find, path)
        return tuple(dict.fromkeys(found for path in given.value for found in self._inputs[path]))

    def _check_size(self, given: Given, limit: str, most: int) -> None:
        if len(given.value.encode()) > most:
            raise given.place.refuse(
                f"this is over the limit of {format_size(most)}. Pass long text as an input file, "
                f"or raise limits.{limit} in config.toml."
            )

    def _sandbox(self, layer: Layer) -> SandboxSpec:
        fields = fields_of("sandbox", values_of(layer)) | memory_and_workspace(layer)
        if "memory" in layer and fields["memory"] > layer["memory"].value:
            self.warn(
                f"Memory is raised to {format_size(fields['memory'])}: the workspace of "
                f"{format_size(fields['workspace'])} is kept in memory, and may take half of it."
            )
        if "mount" in layer:
            fields["mounts"] = layer["mount"].place.parse(self._checked, layer["mount"].value)
        return SandboxSpec(**fields)

    def _checked(self, mounts: Any) -> tuple[Mount, ...]:
        for mount in mounts:
            if mount not in self._mounts:
                self._mounts[mount], warnings = plan_mount(mount, self._home, self._environ)
                portable(self._mounts[mount].source)  # It may have been reached by a link.
                for warning in warnings:
                    self.warn(warning)
        return tuple(self._mounts[mount] for mount in mounts)

    def _network(self, layer: Layer) -> NetworkSpec:
        network = NetworkSpec(**fields_of("network", values_of(layer)))
        ruled = any(rule.hosts for rule in value_of(layer, "rules", ()))
        if network.mode == "allowlist" and not network.allow and not ruled:
            self.warn("The allowlist is empty, so no host can be reached. Add --allow-host HOST.")
        return NetworkSpec() if network.mode == "none" else network


def memory_and_workspace(layer: Layer) -> dict[str, int]:
    """The workspace is kept in memory, and may take at most half of it."""
    memory = value_of(layer, "memory", SandboxSpec.model_fields["memory"].default)
    workspace = value_of(layer, "workspace", memory // 2)
    return {"memory": max(memory, 2 * workspace), "workspace": workspace}


def model_spec(layer: Layer) -> ModelSpec:
    """A component brings its own model and endpoint, unless a stronger layer names another."""
    fields = fields_of("model", values_of(layer))
    if (component := layer.get("component")) is None:
        return ModelSpec(**fields)
    if fields.get("base_url") and layer["base_url"].rank > component.rank:
        return ModelSpec(**fields | {"component": None})
    config = component.value["config"]
    if "model" in layer and (layer["model"].rank >= component.rank or "model" not in config):
        fields["component"] = component.value | {"config": config | {"model": fields["name"]}}
    elif "model" in config:
        fields["name"] = str(config["model"])
    return ModelSpec(**fields | {"base_url": None})


def _require_distinct_names(given: Given, paths: tuple[str, ...]) -> None:
    by_name: dict[str, str] = {}
    for path in paths:
        name = path.rpartition("/")[2]
        if (other := by_name.setdefault(name, path)) != path:
            raise given.place.refuse(
                f"two inputs are named {name}: {other} and {path}. "
                "Rename one, or give a folder that holds both."
            )


def _find(written: object) -> list[str]:
    path = str(written)
    if os.access(path, os.F_OK):
        return [path]
    if found := matching(path):
        return found
    raise UsageError(f"{path} does not exist. Check the path.")


def matching(pattern: str) -> list[str]:
    """The paths that an absolute pattern matches. A folder that exists is taken literally."""
    parents = Path(pattern).parents
    base = next((folder for folder in parents if os.access(folder, os.F_OK)), parents[-1])
    rest = str(Path(pattern).relative_to(base))
    # Unlike pathlib's glob, this one leaves out names that start with a dot, as a shell does.
    found = glob.glob(rest, root_dir=base, recursive=True)  # noqa: PTH207
    return [portable(str(base / path)) for path in sorted(found)]


def _check_files(given: Given, functions: list[HostCode]) -> None:
    for function in functions:
        module = function.target.rpartition(":")[0]
        if module.endswith(".py") and not os.access(module, os.F_OK):
            raise given.place.refuse(f"{module} does not exist. Check the path.")
