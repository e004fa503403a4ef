"""From flags, a task file, the environment and config.toml to the specs of one batch."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from sandtower.core.errors import UsageError
from sandtower.core.spec import Adjustment, Credentials, Limits, TaskSpec
from sandtower.core.text import one_line
from sandtower.settings import paths, values
from sandtower.settings.build import Builder, matching
from sandtower.settings.config import load_config
from sandtower.settings.environment import credentials_for, require_key
from sandtower.settings.explain import explain
from sandtower.settings.home import Home
from sandtower.settings.layer import Given, Layer, Rank, value_of, values_of
from sandtower.settings.loosening import Loosening
from sandtower.settings.place import SettingPlace
from sandtower.settings.precedence import Precedence, flag_layer
from sandtower.settings.table import CHANGEABLE_KEYS
from sandtower.settings.taskfiles.read import TaskFile, check_count, read_task_file
from sandtower.settings.trials import count_trials, trials_of

__all__ = [
    "Plan",
    "credentials_for",
    "explain",
    "parse_adjustment",
    "parse_grading",
    "plan_tasks",
    "require_key",
]


@dataclass(frozen=True)
class Plan:
    """A batch that has been checked, and is ready to be submitted."""

    specs: list[TaskSpec]
    credentials: Credentials
    parallel: int | None
    batch_cost_budget: float | None
    loosened: list[str]  # each needs a confirmation, or --trust
    warnings: list[str]


def plan_tasks(
    home: Home,
    environ: Mapping[str, str],
    cwd: Path,
    *,
    prompts: Sequence[str] = (),
    file: str | None = None,
    each: str | None = None,
    flags: Mapping[str, object] = MappingProxyType({}),
) -> Plan:
    """Checks everything and starts nothing. `flags` holds those given, under their keys' names."""
    if file is not None and (prompts or each is not None):
        raise UsageError(
            "A task file brings its own tasks. Leave out -f, or the prompts and --each."
        )
    if file is None and not prompts:
        raise UsageError("There is nothing to run. Give a prompt in quotes, or -f and a task file.")
    cwd = cwd.absolute()
    config = load_config(home)
    precedence = Precedence(config, environ, cwd, flags)
    builder = Builder(home, environ, config.limits)
    if file is None:
        source = TaskFile(cwd, {}, _prompt_layers(prompts, cwd), [])
    else:
        source = read_task_file(file, cwd, config.limits)
    tasks = [precedence.merge(source.defaults, task) for task in source.tasks]
    if each is not None:
        tasks = _for_each_file(tasks, each, cwd, config.limits)
    else:
        check_count(len(tasks), "This batch", config.limits)
        if "name" in precedence.flags and len(tasks) > 1:
            tasks = [_renamed(task, str(number)) for number, task in enumerate(tasks, 1)]
    check_count(
        sum(map(count_trials, tasks)), "With attempts and models, this batch", config.limits
    )
    questions = [builder.build(task) for task in tasks]
    loosening = Loosening(precedence.merge(), source.folder)
    if file is not None:
        for task, spec in zip(tasks, questions, strict=True):
            loosening.add(task, spec)
    if file not in (None, "-"):
        _warn_of_readable_answers(builder, Path(paths.located(str(file), cwd)), questions)
    specs = []
    for number, (task, spec) in enumerate(zip(tasks, questions, strict=True), 1):
        specs += trials_of(task, spec, number)
    batch = precedence.merge(source.defaults)
    return Plan(
        specs=specs,
        credentials=credentials_for(specs, environ),
        parallel=value_of(batch, "parallel"),
        batch_cost_budget=value_of(batch, "batch_cost_budget"),
        loosened=loosening.lines(),
        warnings=[*source.warnings, *builder.warnings],
    )


def parse_adjustment(flags: Mapping[str, object]) -> Adjustment:
    layer = flag_layer(flags, Path(os.sep), CHANGEABLE_KEYS)
    fields = values_of(layer)
    for key, value in fields.items():
        if value is None:
            what = "budget" if key.endswith("budget") else "limit"
            raise layer[key].place.refuse(
                f"a task's {what} cannot be taken away. Give a higher one."
            )
    if len(hosts := fields.pop("allow_host", ())) > 1:
        raise layer["allow_host"].place.refuse("allow one host at a time.")
    return Adjustment(**fields, allow_host=hosts[0] if hosts else None)


def parse_grading(home: Home, cwd: Path, flags: Mapping[str, object]) -> dict[str, Any]:
    """The fields of a `GradingSpec` that these flags give. An empty text takes a test away."""
    removed = {key: None for key in ("expected", "expected_regex", "check") if flags.get(key) == ""}
    given = {key: value for key, value in flags.items() if key not in removed}
    builder = Builder(home, {}, load_config(home).limits)
    return builder.grading_fields(flag_layer(given, cwd.absolute())) | removed


def _warn_of_readable_answers(builder: Builder, file: Path, specs: Sequence[TaskSpec]) -> None:
    real = Path(os.path.realpath(file))
    graded = [spec for spec in specs if spec.grading.is_given]
    places = {mount.source for spec in graded for mount in spec.sandbox.mounts}
    places |= {path for spec in graded if real.name not in spec.exclude for path in spec.inputs}
    if any(real.is_relative_to(os.path.realpath(place)) for place in places):
        builder.warn(
            f"{file.name} lies in an input or a mount, so tasks can read how they are graded. "
            f"Move it, or for an input add --exclude {shlex.quote(real.name)}."
        )


def _prompt_layers(prompts: Sequence[str], cwd: Path) -> list[Layer]:
    root = SettingPlace(
        lambda steps: f"Prompt {steps[0]}" if len(prompts) > 1 else "The prompt", cwd
    )
    places = [root.at(number) for number in range(1, len(prompts) + 1)]
    return [
        {"prompt": Given(place.parse(values.text, prompt), place, Rank.TASK)}
        for prompt, place in zip(prompts, places, strict=True)
    ]


def _renamed(task: Layer, ending: str) -> Layer:
    name = f"{task['name'].value}-{ending}" if "name" in task else ending
    return task | {"name": Given(name, task["prompt"].place, Rank.FLAG)}


def _for_each_file(tasks: list[Layer], each: str, cwd: Path, limits: Limits) -> list[Layer]:
    place = SettingPlace(lambda _: "--each", cwd)
    files = place.parse(lambda raw: _files(paths.absolute(paths.path_text(raw), cwd)), each)
    if not files:
        raise place.refuse(f"no file matches {each}. Write a pattern in quotes, like 'data/*.csv'.")
    check_count(len(files) * len(tasks), "This batch", limits)
    made = []
    for file in files:
        for number, task in enumerate(tasks, 1):
            prompt = task["prompt"].value.replace("{file}", file.name)
            own = {
                "prompt": Given(prompt, task["prompt"].place, Rank.TASK),
                "inputs": Given(
                    (str(file), *value_of(task, "inputs", ())),
                    task["inputs"].place if "inputs" in task else place,
                    Rank.FLAG,
                ),
            }
            stem = one_line(file.stem, 100) or "file"
            made.append(_renamed(task | own, f"{stem}-{number}" if len(tasks) > 1 else stem))
    return made


def _files(pattern: str) -> list[Path]:
    if not os.access(pattern, os.F_OK):
        found = [Path(path) for path in matching(pattern)]
    elif Path(pattern).is_dir():
        found = [Path(path) for path in matching(f"{pattern.rstrip('/')}/*")]
    else:
        return [Path(pattern)]
    return [path for path in found if os.path.isfile(path)]  # noqa: PTH113  never raises
