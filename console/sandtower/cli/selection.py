"""Naming the tasks that a command is about."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from sandtower.cli import output
from sandtower.client.connection import Connection
from sandtower.core.errors import UsageError
from sandtower.core.events import EndState, Grade, LiveState
from sandtower.core.setbacks import Cause
from sandtower.core.state import Task
from sandtower.protocol.commands import ListTasks, Selection

# One flat Literal, which the parser's errors list as choices.
State = Literal[LiveState, EndState]
CauseOrNone = Literal[Cause, "none"]
GradeOrNone = Literal[Grade, "none"]
TaskName = Annotated[str, Parameter(name="TASK", help="An id, a unique prefix of one, or a name.")]


@Parameter(name="*", group=Group("Choose tasks", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Filter:
    """The flags that choose tasks without naming them."""

    batch: Annotated[str | None, Parameter(help="The tasks of this batch.", metavar="ID")] = None
    state: Annotated[
        list[State] | None, Parameter(help="The tasks in this state. Repeatable.", metavar="STATE")
    ] = None
    cause: Annotated[
        list[CauseOrNone] | None,
        Parameter(help="The tasks with this cause. Repeatable.", metavar="C"),
    ] = None
    grade: Annotated[
        list[GradeOrNone] | None,
        Parameter(help="The tasks with this grade. Repeatable.", metavar="G"),
    ] = None
    latest: Annotated[
        bool, Parameter(help="With --batch, the latest retry in the place of each retried task.")
    ] = False

    @property
    def is_given(self) -> bool:
        return bool(self.batch or self.state or self.cause or self.grade)

    def narrow(self, tasks: tuple[str, ...] = (), states: tuple[str, ...] = ()) -> Selection:
        """`states` hold unless --state gives others."""
        if self.latest and not self.batch:
            raise UsageError("--latest chooses among the retries of a batch. Add --batch ID.")
        return Selection(
            tasks=tasks,
            batch=self.batch,
            states=tuple(self.state or states),
            causes=tuple(None if cause == "none" else cause for cause in self.cause or ()),
            grades=tuple(None if grade == "none" else grade for grade in self.grade or ()),
            latest=self.latest,
        )

    def select(self, tasks: tuple[str, ...], usual: tuple[str, ...] = ()) -> Selection:
        """`usual` are the states that the command applies to, which narrow a bare --batch."""
        if not (tasks or self.is_given):
            raise UsageError(
                "Name a task, or choose some with --batch, --state, --cause or --grade."
            )
        return self.narrow(tasks, () if tasks else usual)

    def select_all(self, tasks: tuple[str, ...], kind: str, states: tuple[str, ...]) -> Selection:
        """What --all chooses: every task in `states`, which are called `kind`."""
        if tasks or self.state:
            raise UsageError(f"--all means every {kind} task. Drop it to choose tasks yourself.")
        return self.narrow(states=states)


NO_FILTER = Filter()


async def find_tasks(connection: Connection, selection: Selection) -> list[Task]:
    """An unknown task or batch is an error. A state that no task is in is not."""
    tasks = await connection.call(ListTasks(select=selection))
    if not tasks:
        output.note("No task matches. `sandtower ps --all` lists them.")
    return tasks
