"""Sandboxes that a back end cannot start yet: the words for them, and whom they speak for."""

from collections import defaultdict
from collections.abc import Iterable

from sandtower.core.model import Model
from sandtower.core.readings import Holdup
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import plural

_AWAITED = {
    "quota": "quota",
    "room": "room on a node",
    "taint": "a node that accepts it",
    "image": "its image",
    "other": "the back end",
}


class HoldupGroup(Model):
    """How many sandboxes are held up in one way, with the earliest of them and the latest."""

    count: int
    first: Holdup
    last: Holdup

    def describe(self) -> str:
        return (
            f"{plural(self.count, 'sandbox', 'sandboxes')} pending, {describe_holdup(self.first)}"
        )


def describe_holdup(holdup: Holdup) -> str:
    return f"waiting for {_AWAITED[holdup.kind]}: {one_line(holdup.reason, 600).rstrip('.')}"


def group_holdups(holdups: Iterable[Holdup]) -> tuple[HoldupGroup, ...]:
    by_kind = defaultdict(list)
    for holdup in sorted(holdups, key=lambda holdup: holdup.since):
        by_kind[holdup.kind].append(holdup)
    return tuple(
        HoldupGroup(count=len(alike), first=alike[0], last=alike[-1])
        for _, alike in sorted(by_kind.items())
    )


def would_share(task: Task, held: Task, holdup: Holdup) -> bool:
    """Whether the sandbox of `task` could only wait as well, given that the one of `held` does."""
    ours, theirs = task.spec.sandbox, held.spec.sandbox
    same_nodes = theirs.gpus in (None, ours.gpus) and theirs.runtime in (None, ours.runtime)
    if holdup.kind in ("quota", "room"):
        return same_nodes and ours.memory >= theirs.memory and ours.cpus >= theirs.cpus
    # Another batch may have come with other settings, which is how these are mended.
    return task.batch == held.batch and same_nodes and ours.image == theirs.image
