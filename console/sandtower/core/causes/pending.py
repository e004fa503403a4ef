"""A task whose sandbox the back end cannot start yet, or that is queued behind such tasks."""

from sandtower.core.advice import Advice, act, advise, kill, resume
from sandtower.core.holdups import describe_holdup
from sandtower.core.readings import Holdup
from sandtower.core.state import Task
from sandtower.core.units import format_duration, format_size
from sandtower.core.verdicts import Diagnosis, Observation

_BY_ITSELF = "It starts by itself once"


def pending(seen: Observation, holdup: Holdup) -> Diagnosis:
    evidence = [
        f"Its sandbox is {describe_holdup(holdup)}.",
        f"That has lasted {format_duration(max(seen.now - holdup.since, 0))}. "
        "Waiting for it costs the task no working time.",
    ]
    if holdup.kind in ("quota", "room"):
        box = seen.task.spec.sandbox
        gpus = f", with --gpus {box.gpus}" if box.gpus else ""
        evidence.append(f"Its limits are {format_size(box.memory)} and {box.cpus:g} CPU{gpus}.")
    return Diagnosis.of("pending", evidence, _remedy(seen.task, holdup))


def queued_behind(seen: Observation, holdup: Holdup, waited: str) -> Diagnosis:
    evidence = (
        waited,
        f"Sandboxes like its own are {describe_holdup(holdup)}.",
        "It stays queued until they start, and makes no model call meanwhile.",
    )
    if holdup.kind in ("quota", "room"):
        return Diagnosis.of("queued", evidence, _remedy(seen.task, holdup))
    listing = act("list_tasks", "ps")
    remedy = advise("It starts after the pending tasks. Find one with ", listing, ", and ask why.")
    return Diagnosis.of("queued", evidence, remedy)


def beside(holdup: Holdup) -> str:
    """For a task that waits for something else too, or whose throwaway sandbox is held up."""
    return f"A sandbox for it is {describe_holdup(holdup)}."


def _remedy(task: Task, holdup: Holdup) -> Advice:
    smaller = act("change_limits", f"set {task.id} --memory SIZE --cpus N", "less memory or CPU")
    again = "run its program again" if task.spec.outside else resume(task.id)
    afresh = advise(kill(task.id), " and ", again, ".")
    box = task.spec.sandbox
    match holdup.kind:
        case "room" | "quota" if box.gpus:
            return advise(
                f"{_BY_ITSELF} there is room for it, GPUs included. If the cluster's GPUs have "
                "another name, set `gpu_resource` under [kubernetes] in config.toml, then ",
                afresh,
                " To do without them, run a new task.",
            )
        case "image" if box.image:
            return advise(
                f"{_BY_ITSELF} the image is pulled. A task keeps the image that it was given, so "
                "if the name is wrong, run a new one. If the registry wants a login, set "
                "`pull_secrets` under [kubernetes] in config.toml, then ",
                afresh,
            )
        case "quota":
            return advise(
                f"{_BY_ITSELF} other sandboxes end, or the namespace's quota is raised. "
                "If the quota is one of memory or CPU, you can ask for less with ",
                smaller,
                ".",
            )
        case "room":
            return advise(
                f"{_BY_ITSELF} a node has room, or one is added. If no node is large enough, use ",
                smaller,
                ". If none matches `node_selector` under [kubernetes] in config.toml, mend that, "
                "then ",
                afresh,
            )
        case "taint":
            return advise(
                f"{_BY_ITSELF} a node accepts it. To run on these nodes, add to `tolerations` or "
                "change `node_selector` under [kubernetes] in config.toml, then ",
                afresh,
            )
        case "image":
            return advise(
                f"{_BY_ITSELF} the image is pulled. If the pull fails, check that it was pushed, "
                "and check `image` and `pull_secrets` under [kubernetes] in config.toml, then ",
                afresh,
            )
        case "other":
            return advise(
                f"{_BY_ITSELF} that is mended, and `sandtower doctor` checks the back end. "
                "After a change to config.toml, use ",
                afresh,
            )
