"""What the parts of one running task share, across all of its sandboxes."""

from sandtower.core import events as ev
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.models.pace.pace import Pace
from sandtower.supervisor.journal.journal import Change
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.activity import Activity
from sandtower.supervisor.task.recent import RecentHistory


def shutting_down() -> SandtowerError:
    return SandtowerError(
        "The supervisor was shut down. `sandtower resume --all` carries on.", "shutdown"
    )


class TaskContext:
    """Only the task's `LiveTask` and the parts that it makes hold this."""

    def __init__(
        self, services: Services, task: Task, credentials: Credentials, pace: Pace
    ) -> None:
        self.id = task.id
        self.services = services
        self.credentials = credentials
        self.pace = pace
        self.activity = Activity(services, task)
        self.recent = RecentHistory(task.peaks)
        self.draining = False  # stop at the next checkpoint

    @property
    def task(self) -> Task:
        return self.services.ledger.task(self.id)

    def emit(self, *events: ev.Event, also: Change | None = None) -> None:
        ours = (event.model_copy(update={"task": self.id}) for event in events)
        self.services.ledger.emit(*ours, also=also)
