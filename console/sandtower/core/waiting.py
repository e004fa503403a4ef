"""How a request changes while it waits. The supervisor and every client follow alike."""

from sandtower.core import events as ev
from sandtower.core.requests import Request


def follow(request: Request, event: ev.Event) -> Request:
    """The request after an event, which is the same object if that says nothing of it."""
    if event.task != request.task:
        return request
    match event:
        case ev.Rehearsed() if event.request == request.id:
            return request.model_copy(update={"rehearsal": event.rehearsal})
        case ev.Intervened(action="say") if request.context:
            context = request.context.model_copy(update={"message": event.text})
            return request.model_copy(update={"context": context})
    return request


def as_journalled(event: ev.Event) -> ev.Event:
    """A request's context only repeats earlier events, so the journal is spared it."""
    if isinstance(event, ev.Requested) and event.request.context:
        request = event.request.model_copy(update={"context": None})
        return event.model_copy(update={"request": request})
    return event
