"""What a pod's record says: whether it runs, what it waits for, and why it ended."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sandtower.core.readings import HoldupKind
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.guest.names import UNHEARD
from sandtower.sandbox.backends.kubernetes.manifest import CODE_CONTAINER, KEEPER_CONTAINER, Json

_PULL_FAULTS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable")
_NO_IMAGE = ("ErrImageNeverPull", "InvalidImageName")
_USUAL_WAITS = ("PodInitializing", "ContainerCreating")
# What follows these says only that nothing can be pushed out for the pod.
_AFTERTHOUGHTS = re.compile(" no new claims to deallocate| preemption: ")
_QUANTITY = re.compile(r"([0-9.]+(?:[eE][-+]?[0-9]+)?)([a-zA-Z]*)")
_SUFFIXES = {
    "m": 1e-3,
    **{letter: 1000.0**power for power, letter in enumerate(("", "k", "M", "G", "T", "P", "E"))},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)},
}


class Wait(NamedTuple):
    """What a pod waits for, as `core.readings.Holdup` has it."""

    kind: HoldupKind
    reason: str


def node_of(pod: Json) -> str:
    return one_line(pod["spec"].get("nodeName", ""))


def is_running(pod: Json, container: str = KEEPER_CONTAINER) -> bool:
    return "running" in container_status(pod, container).get("state", {})


def is_deleted(record: Json) -> bool:
    return "deletionTimestamp" in record["metadata"]


def is_over(pod: Json) -> bool:
    return (
        is_deleted(pod)
        or pod["status"].get("phase") in ("Succeeded", "Failed")
        or "terminated" in container_status(pod, KEEPER_CONTAINER).get("state", {})
    )


def container_status(pod: Json, name: str) -> Json:
    return next((status for status in _statuses(pod) if status["name"] == name), {})


def container_spec(pod: Json, name: str) -> Json:
    return next(one for one in containers(pod) if one["name"] == name)


def containers(pod: Json) -> list[Json]:
    lists = ("initContainers", "containers", "ephemeralContainers")
    return [container for key in lists for container in pod["spec"].get(key, ())]


def condition(pod: Json, kind: str, status: str = "True") -> Json | None:
    conditions = pod["status"].get("conditions", ())
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def image_digest(pod: Json) -> str:
    return one_line(container_status(pod, CODE_CONTAINER).get("imageID", "").rpartition("@")[2])


def wait_of(pod: Json) -> Wait | None:
    """None if its record gives no reason."""
    if unplaced := condition(pod, "PodScheduled", "False"):
        reason = _AFTERTHOUGHTS.split(words_of(unplaced))[0]
        if "Insufficient" in reason or "Too many pods" in reason:
            return Wait("room", reason)
        # A selector that fits no node has the remedy of a taint: other settings, or other nodes.
        return Wait("taint" if "taint" in reason or "selector" in reason else "other", reason)
    for waiting in _waiting(pod):
        if waiting.get("reason") not in _USUAL_WAITS:
            return Wait(
                "image" if waiting.get("reason") in _PULL_FAULTS else "other", words_of(waiting)
            )
    return None


def missing_image(pod: Json) -> str | None:
    """Why its node will never have its image, if that is so."""
    return next((words_of(w) for w in _waiting(pod) if w.get("reason") in _NO_IMAGE), None)


def disruption(pod: Json) -> str | None:
    """The cluster's reason for taking the pod away, if it did: a drain, pressure, a lost node."""
    if target := condition(pod, "DisruptionTarget"):
        return words_of(target)
    return words_of(pod["status"]) if pod["status"].get("reason") else None


def went_unheard(pod: Json) -> bool:
    """Whether it ended itself, because it heard nothing of its owner."""
    ended = container_status(pod, KEEPER_CONTAINER).get("state", {}).get("terminated", {})
    return bool(ended.get("exitCode") == UNHEARD)


def last_words(pod: Json) -> str | None:
    """Of the first container that has failed."""
    for status in _statuses(pod):
        for state in (status.get("state", {}), status.get("lastState", {})):
            if (ended := state.get("terminated")) and ended.get("exitCode"):
                said = ended.get("message", "").strip().rpartition("\n")[2]
                code = f"{ended.get('reason', 'Error')}, with exit code {ended['exitCode']}"
                return one_line(said or f"its container {status['name']} ended: {code}", 400)
    return None


def quantity(text: str) -> float:
    """Such as 500m, 1Gi or 1e3."""
    found = _QUANTITY.fullmatch(text)
    return float(found[1]) * _SUFFIXES[found[2]] if found and found[2] in _SUFFIXES else -1.0


def words_of(cause: Json) -> str:
    return one_line(cause.get("message") or cause.get("reason") or "no reason given", 600)


def _statuses(pod: Json) -> list[Json]:
    status = pod["status"]
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _waiting(pod: Json) -> Iterator[Json]:
    return (state["waiting"] for s in _statuses(pod) if "waiting" in (state := s.get("state", {})))
