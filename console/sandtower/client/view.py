"""A client's picture of the fleet, folded from the supervisor's pushes."""

from collections import deque

from sandtower.core import events as ev
from sandtower.core.requests import Request
from sandtower.core.state import Task, begin, fold
from sandtower.core.waiting import follow
from sandtower.protocol.commands import Overview
from sandtower.protocol.pushes import LiveText, Pruned, Pulse, Push, Revived, Status, Vitals


class Fleet:
    """The tasks and requests that a client knows of, kept up to date by folding pushes."""

    def __init__(self, overview: Overview, keep_ended: int | None = None) -> None:
        """`keep_ended` bounds the ended tasks held, for a client that stays open for days."""
        self.status = overview.status
        self.tasks: dict[str, Task] = {task.id: task for task in overview.tasks}
        self.requests: dict[str, Request] = {r.id: r for r in overview.requests}  # oldest first
        self.vitals: dict[str, Vitals] = {}
        self._keep_ended = keep_ended
        self._ended = deque(task.id for task in overview.tasks if task.ended)

    def apply(self, push: Push) -> None:
        match push:
            case Status():
                self.status = push
            case Pulse():
                self.vitals = push.vitals
            case Revived():
                self.tasks[push.task.id] = push.task
            case Pruned():
                for task in push.tasks:
                    self.tasks.pop(task, None)
            case LiveText():
                pass
            case _:
                self._fold(push)

    def _fold(self, event: ev.Event) -> None:
        if isinstance(event, ev.Submitted):
            self.tasks.setdefault(event.task, begin(event))
        elif task := self.tasks.get(event.task):
            self.tasks[task.id] = fold(task, event)
        match event:
            case ev.Requested(asked=True):
                self.requests[event.request.id] = event.request
            case ev.Decided():
                self.requests.pop(event.request, None)
            case ev.Rehearsed() | ev.Intervened(action="say"):
                self.requests = {id: follow(one, event) for id, one in self.requests.items()}
            case ev.Ended():
                self.vitals.pop(event.task, None)
                self._retire(event.task)

    def _retire(self, task_id: str) -> None:
        self._ended.append(task_id)
        while self._keep_ended is not None and len(self._ended) > self._keep_ended:
            oldest = self.tasks.get(self._ended.popleft())
            if oldest and oldest.ended:
                del self.tasks[oldest.id]
