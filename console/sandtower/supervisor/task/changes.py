"""The events by which an operator's change enters a task's spec."""

from sandtower.core import events as ev
from sandtower.core.spec import Adjustment
from sandtower.core.state import Task
from sandtower.settings.adjust import adjusted, describe


def change_events(task: Task, change: Adjustment, by: str) -> list[ev.Event]:
    spec = adjusted(task.spec, change)
    action = "cut" if change == Adjustment(network="none") else "set"
    events: list[ev.Event] = [
        ev.Intervened(task=task.id, action=action, text=describe(change), by=by),
        ev.SpecChanged(task=task.id, spec=spec),
    ]
    if task.grant and not spec.sealed:
        events.append(ev.Granted(task=task.id, grant=None, by="sandtower"))
    return events
