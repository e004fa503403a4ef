"""The fleet's waiting requests, with identical code grouped."""

from collections.abc import Iterable, Mapping

from sandtower.core.requests import Request
from sandtower.core.state import Task

Group = list[Request]


def group(requests: Iterable[Request], tasks: Mapping[str, Task]) -> list[Group]:
    """Oldest first. The same code is one group only where it can reach the same things."""
    groups: dict[object, Group] = {}
    for request in requests:
        task = tasks.get(request.task)
        key: object = request.id
        if request.kind == "code" and task:
            reach = None if task.spec.sealed else (task.spec.network, task.spec.sandbox.mounts)
            key = request.sha256, request.language, reach
        groups.setdefault(key, []).append(request)
    return list(groups.values())


class Queue:
    """The selection stays on its request until that is decided, whatever arrives."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.index = 0
        self.selected: Request | None = None

    @property
    def members(self) -> Group:
        return self.groups[self.index] if self.groups else []

    def update(self, requests: Iterable[Request], tasks: Mapping[str, Task]) -> None:
        fellows = {request.id for request in self.members}
        self.groups = group(requests, tasks)
        places = {r.id: (n, r) for n, members in enumerate(self.groups) for r in members}
        if self.selected and self.selected.id in places:
            self.index = places[self.selected.id][0]
        elif stayed := next((place for id, place in places.items() if id in fellows), None):
            self.index, self.selected = stayed
        else:
            self.choose(self.index if self.index < len(self.groups) else 0)

    def choose(self, index: int) -> None:
        self.index = max(min(index, len(self.groups) - 1), 0)
        self.selected = self.members[0] if self.groups else None

    def choose_task(self, task: str) -> None:
        for index, members in enumerate(self.groups):
            if request := next((r for r in members if r.task == task), None):
                self.index, self.selected = index, request
                return
