"""Naming the tasks that a command is about."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from sandtower.cli import output
from sandtower.client.connection import Connection
from sandtower.core.errors import UsageError
from sandtower.core.events import EndState, LiveState
from sandtower.core.state import Task
from sandtower.protocol.commands import ListTasks, Selection

# One flat Literal, which the parser's errors list as choices.
State = Literal[LiveState, EndState]
TaskName = Annotated[str, Parameter(name="TASK", help="An id, a unique prefix of one, or a name.")]


@Parameter(name="*", group=Group("Choose tasks", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Filter:
    """The flags that choose tasks without naming them."""

    batch: Annotated[str | None, Parameter(help="The tasks of this batch.", metavar="ID")] = None
    state: Annotated[
        list[State] | None, Parameter(help="The tasks in this state. Repeatable.", metavar="STATE")
    ] = None

    def select(self, tasks: tuple[str, ...], usual: tuple[str, ...] = ()) -> Selection:
        """`usual` are the states that the command applies to, which narrow a bare --batch."""
        if not (tasks or self.batch or self.state):
            raise UsageError("Name a task, or choose some with --batch ID or --state STATE.")
        states = tuple(self.state or (() if tasks else usual))
        return Selection(tasks=tasks, batch=self.batch, states=states)

    def select_all(self, tasks: tuple[str, ...], kind: str, states: tuple[str, ...]) -> Selection:
        """What --all chooses: every task in `states`, which are called `kind`."""
        if tasks or self.state:
            raise UsageError(f"--all means every {kind} task. Drop it to choose tasks yourself.")
        return Selection(batch=self.batch, states=states)


NO_FILTER = Filter()


async def find_tasks(connection: Connection, selection: Selection) -> list[Task]:
    """An unknown task or batch is an error. A state that no task is in is not."""
    tasks = await connection.call(ListTasks(select=selection))
    if not tasks:
        output.note("No task matches. `sandtower ps --all` lists them.")
    return tasks
