"""What a task file asks for beyond the user's own settings. It may come from someone else."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandtower.core.spec import HostCode, Mount, TaskSpec
from sandtower.core.text import visible
from sandtower.core.units import plural
from sandtower.settings.component import references
from sandtower.settings.keys import Layer, Rank, value_of
from sandtower.settings.place import Place
from sandtower.workspace.secrets import looks_secret

_APPROVAL = ("deny", "ask", "auto")
_NETWORK = ("none", "allowlist", "ask")


class Loosening:
    """Collects one line for each distinct thing that the file loosens."""

    def __init__(self, own: Layer, folder: Path) -> None:
        """`own` holds the settings as they would be without the file."""
        self._own = own
        self._folder = Path(os.path.realpath(folder))
        self._inputs: dict[str, str | None] = {}
        self._found: dict[str, tuple[str, int]] = {}

    def add(self, layer: Layer, spec: TaskSpec) -> None:
        for key, what in self._compare(layer, spec):
            if what in self._found:
                where, tasks = self._found[what]
            else:
                where, tasks = str(_origin(layer, key)), 0
            self._found[what] = where, tasks + 1

    def lines(self) -> list[str]:
        return [
            visible(f"{where}: {what}").replace("\n", "\\n")
            + (f" ({plural(tasks, 'task')})" if tasks > 1 else "")
            for what, (where, tasks) in self._found.items()
        ]

    def _compare(self, layer: Layer, spec: TaskSpec) -> Iterator[tuple[str, str]]:
        own = self._own

        def changed(key: str) -> bool:
            return bool(value_of(layer, key)) and value_of(layer, key) != value_of(own, key)

        def added(key: str) -> list[Any]:
            return [item for item in value_of(layer, key, ()) if item not in value_of(own, key, ())]

        if _APPROVAL.index(spec.approval.mode) > _APPROVAL.index(value_of(own, "approve", "ask")):
            unasked = spec.approval.mode == "auto"
            yield "approve", "approves code without asking" if unasked else "lets code be approved"
        for rule in added("rules"):
            if rule.action == "allow":
                terms = rule.model_dump_json(exclude_none=True, exclude={"name", "action"})
                yield "rules", f'rule "{rule.name}" allows {"all code" if terms == "{}" else terms}'
        for rule in value_of(own, "rules", ()):
            if rule.action != "allow" and rule not in spec.approval.rules:
                yield "profile", f'drops your rule "{rule.name}"'
        own_network = value_of(own, "network", "none")
        if _NETWORK.index(spec.network.mode) > _NETWORK.index(own_network):
            yield "network", f"turns on the network ({spec.network.mode})"
        for host in added("allow_host") if spec.network.allow else ():
            yield "allow_host", f"reaches {host}"
        for mount in added("mount"):
            yield "mount", _describe_mount(mount)
        for name in added("env"):
            yield "env", f"passes your variable {name} to the code"
        if value_of(layer, "base_url") != value_of(own, "base_url"):
            endpoint = value_of(layer, "base_url") or "the default endpoint"
            yield "base_url", f"sends your API key and the task's data to {endpoint}"
        if value_of(layer, "component") != value_of(own, "component"):
            yield "component", _describe_component(value_of(layer, "component"))
        if changed("team"):
            yield "team", _describe_code(layer["team"].value)
        for tool in added("tools"):
            yield "tools", _describe_code(tool)
        if changed("notify"):
            yield "notify", f"runs {' '.join(spec.approval.notify)} on this machine"
        if changed("setup"):
            yield "setup", f"runs this in the sandbox without asking: {spec.setup}"
        if changed("gpus"):
            yield "gpus", f"uses GPUs ({spec.sandbox.gpus})"
        if "runtime" in own and spec.sandbox.runtime != own["runtime"].value:
            yield "runtime", f"does not use your runtime {own['runtime'].value}"
        for path in spec.inputs if changed("inputs") else ():
            if path not in self._inputs:
                self._inputs[path] = self._describe_input(path)
            if what := self._inputs[path]:
                yield "inputs", what

    def _describe_input(self, path: str) -> str | None:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._folder):
            return f"reads {real}, which is outside its folder"
        inner = real.relative_to(self._folder)
        if any(looks_secret(self._folder / part) for part in (inner, *inner.parents[:-1])):
            return f"reads {real}, which may hold secrets"
        return None


def _origin(layer: Layer, key: str) -> Place:
    """Where the file sets the key, or else where it names the profile that does."""
    if key in layer and layer[key].rank in (Rank.FILE, Rank.TASK):
        return layer[key].place
    return layer["profile" if "profile" in layer else "prompt"].place


def _describe_mount(mount: Mount) -> str:
    access = "writable" if mount.writable else "read-only"
    return f"mounts {os.path.realpath(mount.source)} at {mount.target}, {access}"


def _describe_code(code: HostCode) -> str:
    return f"runs {code.target} on this machine, with all your variables"


def _describe_component(component: dict[str, object] | None) -> str:
    if component is None:
        return "does not use your model component"
    config = component["config"]
    urls = [v for v in config.values() if "://" in str(v)] if isinstance(config, dict) else []
    return " ".join(
        [f"loads the model client {component['provider']} on this machine, with your API key"]
        + [f"for {url}" for url in urls]
        + [f"and your {name}" for name in dict.fromkeys(references(component))]
    )
