"""What the commands that start tasks do next: open the console, wait, or return."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from sandtower.cli import listing, output
from sandtower.cli.console import open_console
from sandtower.cli.invocation import Invocation
from sandtower.cli.progress import Progress
from sandtower.client.connection import Connection
from sandtower.core.errors import UsageError
from sandtower.core.units import plural
from sandtower.protocol.commands import Outcome

# Sends the command that starts the tasks.
Begin = Callable[[Connection], Awaitable[Outcome]]


@Parameter(name="*", group=Group("Instead of opening the console", sort_key=8))
@dataclass(frozen=True, kw_only=True)
class StartFlags:
    """The flags that say what a command does once it has started its tasks."""

    detach: Annotated[bool, Parameter(help="Return at once.")] = False
    headless: Annotated[
        bool, Parameter(help="Wait, and print progress. Implied by --json, or with no terminal.")
    ] = False

    def check(self, call: Invocation) -> None:
        call.require_writable()
        if self.detach and self.headless:
            raise UsageError("--detach returns at once and --headless waits. Give one of them.")

    def wants_console(self, call: Invocation) -> bool:
        return not (self.detach or self.headless or call.json) and output.on_terminal()

    def start(self, call: Invocation, begin: Begin) -> int:
        self.check(call)
        status, first = asyncio.run(self._start(call, begin))
        if first and self.wants_console(call):
            return open_console(call.home, select=first) or status
        return status

    async def _start(self, call: Invocation, begin: Begin) -> tuple[int, str | None]:
        async with await call.connect() as connection:
            outcome = await begin(connection)
            output.warn(outcome.warnings)
            status = output.complain(outcome.problems)
            tasks = outcome.tasks
            if self.detach or not tasks:
                if call.json:
                    await listing.show_with_blocks(connection, tasks)
                elif tasks:
                    listing.show_tasks(tasks)
            elif not self.wants_console(call):
                batches = ", ".join(dict.fromkeys(task.batch for task in tasks))
                output.note(f"Started {plural(len(tasks), 'task')} in batch {batches}.")
                status = await Progress(connection, tasks).finish(as_json=call.json) or status
            return status, tasks[0].id if tasks else None


NO_START_FLAGS = StartFlags()
