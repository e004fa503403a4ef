"""The table of task settings.

Flags, the keys of files, environment variables, `sandtower config`, the check of what a task file
loosens, and changes to a submitted task all follow from it. To add a setting, add a row here and
its field in `core/spec.py`: in the spec, and in `Adjustment` too if it can be changed later.
"""

from collections.abc import Mapping
from typing import Any

from sandtower.core.spec import Api, ApprovalMode, Effort, NetworkMode, Occasion, TaskSpec
from sandtower.core.units import MIB
from sandtower.settings import paths, risks, values
from sandtower.settings.component import read_component
from sandtower.settings.display import COST, DURATION, RATE, SIZE
from sandtower.settings.rules import read_rules
from sandtower.settings.servers import server_names
from sandtower.settings.setting import (
    Change,
    Flag,
    Heading,
    Scope,
    TaskSetting,
    optional,
    plain,
    with_folder,
)

# The rows are laid out by hand, since the formatter would give each argument a line.
# fmt: off
_ROWS = (
    TaskSetting("prompt", "prompt", plain(values.text), loosens=risks.never, scope=Scope.TASK),
    TaskSetting("inputs", "inputs", with_folder(paths.inputs), loosens=risks.inputs, alias="input",
        flag=Flag(Heading.TASK, "PATH", "A file or folder to copy in. Repeatable.",
            name="--input", repeatable=True)),
    TaskSetting("exclude", "exclude", plain(values.listed(values.label, r"[,;|\n]")),
        loosens=risks.exclusions, alias="excludes",
        flag=Flag(Heading.TASK, "GLOB", "What to leave out of the inputs. Repeatable.",
            repeatable=True)),
    TaskSetting("tracked", "tracked", plain(values.boolean), loosens=risks.untracked,
        flag=Flag(Heading.TASK, "", "Of a repository, copy only what git tracks.", switch=True)),
    TaskSetting("name", "name", plain(values.label), loosens=risks.never, scope=Scope.TASK,
        flag=Flag(Heading.TASK, "NAME", "The task's name.")),
    TaskSetting("notes", "notes", plain(values.text), loosens=risks.never, scope=Scope.TASK,
        flag=Flag(Heading.TASK, "TEXT", "Kept beside the answer. The model does not see it.")),
    # What a profile loosens is found by the checks of the settings that it holds.
    TaskSetting("profile", None, plain(values.label),
        loosens=risks.never, variable="SANDTOWER_PROFILE",
        flag=Flag(Heading.TASK, "NAME", "A profile from config.toml.")),
    TaskSetting("approve", "approval.mode", plain(values.choice(ApprovalMode)),
        loosens=risks.approval, variable="SANDTOWER_APPROVE",
        flag=Flag(Heading.TASK, "MODE", "`auto` approves sandbox code only.",
            choices=ApprovalMode)),
    TaskSetting("rules", "approval.rules", read_rules, loosens=risks.rules),
    TaskSetting("approval_expiry", "approval.expiry", optional(values.duration),
        loosens=risks.never, shown=DURATION),
    TaskSetting("notify", "approval.notify", with_folder(paths.command), loosens=risks.notify),
    TaskSetting("notify_on", "approval.notify_on", plain(values.listed(values.choice(Occasion))),
        loosens=risks.never),
    TaskSetting("stall_time", "approval.stall_time", plain(values.duration),
        loosens=risks.never, shown=DURATION),
    TaskSetting("parallel", None, plain(values.count(1, 100_000)),
        loosens=risks.never, variable="SANDTOWER_PARALLEL", scope=Scope.BATCH,
        flag=Flag(Heading.TASK, "N", "At most N of this batch at once.")),
    TaskSetting("team", "team", with_folder(paths.team), loosens=risks.team,
        flag=Flag(Heading.TASK, "MODULE:FUNCTION",
            "Your own team's factory, or a team.json of AutoGen Studio.")),
    TaskSetting("tools", "tools", with_folder(paths.tools), loosens=risks.tools, alias="tool",
        flag=Flag(Heading.TASK, "MODULE:FUNCTION", "A tool to run on the host. Repeatable.",
            name="--tool", repeatable=True)),
    # A layer holds the servers' names, until `Precedence` puts the servers in their place.
    TaskSetting("mcp", "mcp", plain(server_names), loosens=risks.servers,
        flag=Flag(Heading.TASK, "NAME", "An MCP server from config.toml, as tools. Repeatable.",
            repeatable=True)),

    TaskSetting("expected", "grading.expected", plain(values.text),
        loosens=risks.never, scope=Scope.TASK,
        flag=Flag(Heading.GRADES, "TEXT", "Words or a number that a right answer holds.")),
    TaskSetting("expected_regex", "grading.expected_regex", plain(values.pattern),
        loosens=risks.never, scope=Scope.TASK,
        flag=Flag(Heading.GRADES, "REGEX", "A pattern that is found in a right answer.")),
    TaskSetting("check", "grading.check", plain(values.text), loosens=risks.check,
        flag=Flag(Heading.GRADES, "CMD", "Runs on the result in a fresh sandbox. 0 passes.")),
    TaskSetting("check_input", "grading.check_inputs", with_folder(paths.inputs),
        loosens=risks.check_inputs, alias="check_inputs",
        flag=Flag(Heading.GRADES, "PATH", "A file or folder for the check alone. Repeatable.",
            repeatable=True)),
    TaskSetting("check_timeout", "grading.check_timeout", plain(values.duration),
        loosens=risks.never, shown=DURATION,
        flag=Flag(Heading.GRADES, "DURATION", "Time for the check.")),
    TaskSetting("attempts", None, plain(values.count(1, 10**9)), loosens=risks.never,
        flag=Flag(Heading.GRADES, "N", "Run each task N times, with each model.")),
    TaskSetting("compare", None, plain(values.listed(values.label, r"[,;|\n]")),
        loosens=risks.never,
        flag=Flag(Heading.GRADES, "MODEL", "Run each task with this model too. Repeatable.",
            repeatable=True)),

    TaskSetting("model", "model.name", plain(values.label),
        loosens=risks.never, change=Change.RESTART, variable="SANDTOWER_MODEL",
        flag=Flag(Heading.MODEL, "NAME", "The model's name.", for_doctor=True)),
    # OPENAI_BASE_URL is not its variable. That may hold a password, so it is a credential.
    TaskSetting("base_url", "model.base_url", plain(values.public_url),
        loosens=risks.endpoint, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "URL", "An OpenAI-compatible endpoint.", for_doctor=True)),
    TaskSetting("component", "model.component", read_component, loosens=risks.component),
    TaskSetting("price", "model.price", plain(values.price), loosens=risks.never),
    TaskSetting("api", "model.api", plain(values.choice(Api)),
        loosens=risks.never, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "API", "Learnt if not given.", choices=Api, for_doctor=True)),
    TaskSetting("reasoning_effort", "model.reasoning_effort", plain(values.choice(Effort)),
        loosens=risks.never, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "E", "How long it thinks.", choices=Effort, for_doctor=True)),
    TaskSetting("context_window", "model.context_window", optional(values.count(256, 10**9)),
        loosens=risks.never, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "N", "In tokens. Learnt if not given.")),
    TaskSetting("max_calls", "model.max_calls", optional(values.count(1, 100_000)),
        loosens=risks.never, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "N", "The endpoint's most calls at once.")),
    TaskSetting("calls_per_minute", "model.calls_per_minute", optional(values.number(0.01, 10**7)),
        loosens=risks.never, change=Change.RESTART, shown=RATE,
        flag=Flag(Heading.MODEL, "N", "The endpoint's highest rate.")),
    TaskSetting("model_patience", "model.patience", plain(values.duration),
        loosens=risks.never, change=Change.RESTART, shown=DURATION,
        flag=Flag(Heading.MODEL, "DURATION",
            "How long to wait out a limited or failing endpoint.")),
    TaskSetting("model_retries", "model.retries", optional(values.count(0, 100)),
        loosens=risks.never, change=Change.RESTART,
        flag=Flag(Heading.MODEL, "N", "Fail after N retries of a call.")),
    TaskSetting("model_idle_timeout", "model.idle_timeout", plain(values.duration),
        loosens=risks.never, shown=DURATION),

    TaskSetting("max_turns", "budget.max_turns", plain(values.count(1, 100_000)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_MAX_TURNS",
        flag=Flag(Heading.BUDGETS, "N", "Turns for one task.")),
    TaskSetting("token_budget", "budget.token_budget", optional(values.count(1, 10**12)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_TOKEN_BUDGET",
        flag=Flag(Heading.BUDGETS, "N", "Tokens for one task.")),
    TaskSetting("cost_budget", "budget.cost_budget", optional(values.dollars),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_COST_BUDGET", shown=COST,
        flag=Flag(Heading.BUDGETS, "DOLLARS", "Cost of one task.")),
    TaskSetting("time_limit", "budget.time_limit", plain(values.duration),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_TIME_LIMIT", shown=DURATION,
        flag=Flag(Heading.BUDGETS, "DURATION", "Working time of one task.")),
    TaskSetting("block_timeout", "budget.block_timeout", plain(values.duration),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_BLOCK_TIMEOUT", shown=DURATION,
        flag=Flag(Heading.BUDGETS, "DURATION", "Time for one block.")),
    TaskSetting("batch_cost_budget", None, optional(values.dollars),
        loosens=risks.never, scope=Scope.BATCH, shown=COST,
        flag=Flag(Heading.BUDGETS, "DOLLARS", "Cost of the batch.")),

    TaskSetting("network", "network.mode", plain(values.choice(NetworkMode)),
        loosens=risks.network, change=Change.LIVE,
        flag=Flag(Heading.NETWORK, "MODE", "What code may reach.", choices=NetworkMode)),
    TaskSetting("allow_host", "network.allow", plain(values.listed(values.host)),
        loosens=risks.hosts, change=Change.LIVE, alias="allow_hosts",
        flag=Flag(Heading.NETWORK, "HOST[:PORT]", "Implies `--network allowlist`. Repeatable.",
            repeatable=True, help_when_changed="Allow one more host.")),

    TaskSetting("memory", "sandbox.memory", plain(values.size(32 * MIB)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_MEMORY", shown=SIZE,
        flag=Flag(Heading.SANDBOX, "SIZE", "Memory, such as 512m or 2g.")),
    TaskSetting("cpus", "sandbox.cpus", plain(values.number(0.01, 1024)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_CPUS",
        flag=Flag(Heading.SANDBOX, "N", "CPU cores, such as 0.5 or 2.")),
    TaskSetting("pids", "sandbox.pids", plain(values.count(8, 4_194_304)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_PIDS",
        flag=Flag(Heading.SANDBOX, "N", "Processes and threads.")),
    TaskSetting("workspace", "sandbox.workspace", plain(values.size(MIB)),
        loosens=risks.never, change=Change.LIVE, variable="SANDTOWER_WORKSPACE", shown=SIZE,
        flag=Flag(Heading.SANDBOX, "SIZE", "The size of /workspace.")),
    TaskSetting("image", "sandbox.image", plain(values.word),
        loosens=risks.never, variable="SANDTOWER_IMAGE",
        flag=Flag(Heading.SANDBOX, "IMAGE", "Any image with sh and python.")),
    TaskSetting("kernel", "sandbox.kernel", plain(values.boolean),
        loosens=risks.never, variable="SANDTOWER_KERNEL",
        flag=Flag(Heading.SANDBOX, "", "Python blocks share one IPython session.", switch=True)),
    TaskSetting("setup", "setup", plain(values.text), loosens=risks.setup,
        flag=Flag(Heading.SANDBOX, "CMD", "Runs before the team starts.")),
    TaskSetting("runtime", "sandbox.runtime", plain(values.word),
        loosens=risks.runtime, variable="SANDTOWER_RUNTIME",
        flag=Flag(Heading.SANDBOX, "NAME", "A container runtime, such as runsc.")),
    TaskSetting("gpus", "sandbox.gpus", optional(values.gpus), loosens=risks.gpus,
        flag=Flag(Heading.SANDBOX, "GPUS", "As for `docker run --gpus`. On a cluster, a count.")),
    TaskSetting("mount", "sandbox.mounts", with_folder(paths.mounts),
        loosens=risks.mounts, alias="mounts",
        flag=Flag(Heading.SANDBOX, "SRC:DST[:rw]", "A host path, read-only unless :rw. Repeatable.",
            repeatable=True)),
    TaskSetting("env", "sandbox.env", plain(values.variables), loosens=risks.variables,
        flag=Flag(Heading.SANDBOX, "NAME", "A variable to pass in. Repeatable.", repeatable=True)),
)
# fmt: on

SETTINGS = {row.key: row for row in _ROWS}
KEYS = tuple(SETTINGS)
BATCH_KEYS = tuple(row.key for row in _ROWS if row.scope is Scope.BATCH)
SHARED_KEYS = tuple(row.key for row in _ROWS if row.scope is not Scope.TASK)
CHANGEABLE_KEYS = tuple(row.key for row in _ROWS if row.change is not Change.NEVER)
# What a task takes when an outside program drives it: nothing of a model, a team or a batch.
_OF_A_TEAM = ("team", "attempts", "compare", "max_turns", "token_budget", "cost_budget")
OUTSIDE_KEYS = frozenset(
    row.key
    for row in _ROWS
    if not (row.field or "").startswith("model.") and row.key not in (*_OF_A_TEAM, *BATCH_KEYS)
)
ALIASES = {row.alias: row.key for row in _ROWS if row.alias}
VARIABLES = {row.key: row.variable for row in _ROWS if row.variable}


def defaults() -> dict[str, object]:
    """Each setting's value when nothing gives it one."""
    blank = TaskSpec(prompt="")
    return {key: setting.value_in(blank) for key, setting in SETTINGS.items()}


def fields_of(part: str, given: Mapping[str, object]) -> dict[str, Any]:
    """Those of the `given` settings that go in one part of a spec, under their names there.

    `part` is a field of `TaskSpec` such as "sandbox", or empty for the spec's own fields.
    """
    fields = {}
    for key, value in given.items():
        holder, _, name = (SETTINGS[key].field or "").rpartition(".")
        if name and holder == part:
            fields[name] = value
    return fields
