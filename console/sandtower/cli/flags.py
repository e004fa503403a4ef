"""The flags that describe a task. They stay raw text here, and `settings` checks them."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from sandtower.core.spec import Api, ApprovalMode, Effort, NetworkMode

_TASK = Group("Task", sort_key=2)
_MODEL = Group("Model", sort_key=3)
_BUDGETS = Group("Budgets", sort_key=4)
_SANDBOX = Group("Sandbox", sort_key=5)
_NETWORK = Group("Network", sort_key=6)

Text = str | None
Texts = list[str] | None


def _flag(group: Group, metavar: str, text: str, name: str | None = None) -> Parameter:
    return Parameter(name=name, group=group, metavar=metavar, help=text)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _Flags:
    def given(self) -> dict[str, object]:
        """The flags that were given, under the names that a task file has for them."""
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class _Limits(_Flags):
    max_turns: Annotated[Text, _flag(_BUDGETS, "N", "Turns for one task.")] = None
    token_budget: Annotated[Text, _flag(_BUDGETS, "N", "Tokens for one task.")] = None
    cost_budget: Annotated[Text, _flag(_BUDGETS, "DOLLARS", "Cost of one task.")] = None
    time_limit: Annotated[Text, _flag(_BUDGETS, "DURATION", "Working time of one task.")] = None
    block_timeout: Annotated[Text, _flag(_BUDGETS, "DURATION", "Time for one block.")] = None
    memory: Annotated[Text, _flag(_SANDBOX, "SIZE", "Memory, such as 512m or 2g.")] = None
    cpus: Annotated[Text, _flag(_SANDBOX, "N", "CPU cores, such as 0.5 or 2.")] = None
    pids: Annotated[Text, _flag(_SANDBOX, "N", "Processes and threads.")] = None
    workspace: Annotated[Text, _flag(_SANDBOX, "SIZE", "The size of /workspace.")] = None
    network: Annotated[NetworkMode | None, _flag(_NETWORK, "MODE", "What code may reach.")] = None


@dataclass(frozen=True, kw_only=True)
class EndpointFlags(_Flags):
    model: Annotated[Text, _flag(_MODEL, "NAME", "The model's name.")] = None
    base_url: Annotated[Text, _flag(_MODEL, "URL", "An OpenAI-compatible endpoint.")] = None
    api: Annotated[Api | None, _flag(_MODEL, "API", "Learnt if not given.")] = None
    reasoning_effort: Annotated[Effort | None, _flag(_MODEL, "E", "How long it thinks.")] = None


@dataclass(frozen=True, kw_only=True)
class _Model(EndpointFlags):
    context_window: Annotated[Text, _flag(_MODEL, "N", "In tokens. Learnt if not given.")] = None
    max_calls: Annotated[Text, _flag(_MODEL, "N", "The endpoint's most calls at once.")] = None
    calls_per_minute: Annotated[Text, _flag(_MODEL, "N", "The endpoint's highest rate.")] = None
    model_patience: Annotated[
        Text, _flag(_MODEL, "DURATION", "How long to wait out a limited or failing endpoint.")
    ] = None
    model_retries: Annotated[Text, _flag(_MODEL, "N", "Fail after N retries of a call.")] = None


@dataclass(frozen=True, kw_only=True)
class LiveFlags(_Limits):
    allow_host: Annotated[Text, _flag(_NETWORK, "HOST[:PORT]", "Allow one more host.")] = None


@dataclass(frozen=True, kw_only=True)
class RestartFlags(LiveFlags, _Model):
    pass


@dataclass(frozen=True, kw_only=True)
class TaskFlags(_Limits, _Model):
    inputs: Annotated[
        Texts, _flag(_TASK, "PATH", "A file or folder to copy in. Repeatable.", "--input")
    ] = None
    name: Annotated[Text, _flag(_TASK, "NAME", "The task's name.")] = None
    profile: Annotated[Text, _flag(_TASK, "NAME", "A profile from config.toml.")] = None
    approve: Annotated[
        ApprovalMode | None, _flag(_TASK, "MODE", "`auto` approves sandbox code only.")
    ] = None
    parallel: Annotated[Text, _flag(_TASK, "N", "At most N of this batch at once.")] = None
    team: Annotated[Text, _flag(_TASK, "MODULE:FUNCTION", "Your own team's factory.")] = None
    tools: Annotated[
        Texts, _flag(_TASK, "MODULE:FUNCTION", "A tool to run on the host. Repeatable.", "--tool")
    ] = None
    batch_cost_budget: Annotated[Text, _flag(_BUDGETS, "DOLLARS", "Cost of the batch.")] = None
    image: Annotated[Text, _flag(_SANDBOX, "IMAGE", "Any image with sh and python.")] = None
    setup: Annotated[Text, _flag(_SANDBOX, "CMD", "Runs before the team starts.")] = None
    runtime: Annotated[Text, _flag(_SANDBOX, "NAME", "A container runtime, such as runsc.")] = None
    gpus: Annotated[Text, _flag(_SANDBOX, "GPUS", "As for `docker run --gpus`.")] = None
    mount: Annotated[
        Texts, _flag(_SANDBOX, "SRC:DST[:rw]", "A host path, read-only unless :rw. Repeatable.")
    ] = None
    env: Annotated[Texts, _flag(_SANDBOX, "NAME", "A variable to pass in. Repeatable.")] = None
    allow_host: Annotated[
        Texts, _flag(_NETWORK, "HOST[:PORT]", "Implies `--network allowlist`. Repeatable.")
    ] = None


NO_ENDPOINT_FLAGS = EndpointFlags()
NO_LIVE_FLAGS = LiveFlags()
NO_RESTART_FLAGS = RestartFlags()
NO_TASK_FLAGS = TaskFlags()
