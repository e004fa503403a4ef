"""The task that is selected on the main page, and what is loaded for it."""

from collections import deque

from sandtower.client.files import TaskFiles
from sandtower.core.readings import Process, Sample
from sandtower.core.state import Task
from sandtower.protocol import commands as cmd
from sandtower.ui.state.changes import ChangesLoader
from sandtower.ui.state.link import SupervisorLink
from sandtower.ui.state.loader import HoldingLoader, Loader, ReplyLoader
from sandtower.ui.state.transcript import TranscriptLoader

_SAMPLES_KEPT = 600


class SampleLoader(Loader[str, deque[Sample]]):
    """A task's past figures, to which each new sample is added."""

    async def fetch(self, subject: str) -> deque[Sample]:
        return deque(await self.link.call(cmd.GetSamples(task=subject)), _SAMPLES_KEPT)

    def select(self, subject: str | None) -> None:
        super().select(subject)
        vitals = self.link.vitals.get(subject or "")
        if self.value is None or vitals is None or vitals.sample is None:
            return
        if not self.value or vitals.sample.at > self.value[-1].at:
            self.value.append(vitals.sample)


class FilesLoader(HoldingLoader[str, TaskFiles]):
    """A snapshot of a task's files."""

    async def fetch(self, subject: str) -> TaskFiles:
        return await TaskFiles.open(self.link.connection, subject)


class TaskDetail:
    """The selected task, with a loader for each pane that needs more than the fleet holds."""

    def __init__(self, link: SupervisorLink) -> None:
        self.task: Task | None = None
        self.samples = SampleLoader(link)
        self.transcript = TranscriptLoader(link)
        self.processes = ReplyLoader[list[Process]](link, every=2)
        self.changes = ChangesLoader(link)
        self.files = FilesLoader(link)

    def select(self, task: Task | None, in_view: list[object]) -> None:
        """Have the loaders that are in view follow this task, and let the others rest."""
        before, self.task = self.task, task
        task_id = task.id if task else None
        if self.samples in in_view:
            self.samples.select(task_id)
        if self.transcript in in_view:
            self.transcript.select(task_id)
        if self.processes in in_view:
            running = task and task.container and not task.ended
            self.processes.select(cmd.ListProcesses(task=task.id) if task and running else None)
        else:
            self.processes.stop()
        self.changes.follow(task if self.changes in in_view else None)
        if self.files in in_view:
            if task and before and task.snapshot != before.snapshot:
                self.files.stop()
            self.files.select(task_id)
        else:
            self.files.select(None)
