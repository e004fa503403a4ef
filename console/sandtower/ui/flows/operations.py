"""What the operator can do to a task, on every page that selects one."""

import os
import sys
from typing import TYPE_CHECKING, ClassVar

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Adjustment, Credentials
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.settings.environment import credentials_for, require_key
from sandtower.settings.home import Home
from sandtower.ui.actions import Actor
from sandtower.ui.dialogs.confirm import Confirm
from sandtower.ui.dialogs.prompt import Prompt

if TYPE_CHECKING:
    from sandtower.ui.app import Console


def credentials(tasks: list[Task]) -> Credentials:
    specs = [task.spec for task in tasks]
    found = credentials_for(specs, os.environ)
    require_key(specs, found)
    return found


def naming(tasks: list[Task]) -> str:
    return one_line(tasks[0].name, 60) if len(tasks) == 1 else plural(len(tasks), "task")


def selection(tasks: list[Task]) -> cmd.Selection:
    return cmd.Selection(tasks=tuple(task.id for task in tasks))


class Operations(Actor):
    SCOPES: ClassVar[tuple[str, ...]] = ("A task", "An ended task")

    def __init__(self, ui: "Console") -> None:
        self._ui = ui
        self._call = ui.session.call

    @property
    def _task(self) -> Task:
        if (task := self._ui.desk.page.task_shown) is None:
            raise SandtowerError("No task is selected.")
        return task

    @property
    def _tasks(self) -> list[Task]:
        # An empty selection would mean every task.
        return self._ui.desk.page.tasks_chosen or [self._task]

    async def do_why(self) -> None:
        from sandtower.ui.dialogs.why import Why

        task, desk = self._task, self._ui.desk
        if (fix := await self._ui.ask(Why(task))) is None:
            return
        needed = credentials([task]) if fix.action == "resume" else None
        await self._call(cmd.ApplyFix(task=task.id, fix=fix, credentials=needed))
        if fix.action == "review":
            desk.go(desk.main.approvals, task.id)
        else:
            self._ui.tell(f"{naming([task])}: {fix.label}.")

    async def do_say(self) -> None:
        task = self._task
        hint = "continues the conversation" if task.ended else "heard before the next model call"
        needed = credentials([task]) if task.ended else credentials_for([task.spec], os.environ)
        text = await self._ui.ask(Prompt(f"say to {naming([task])}", hint=hint))
        if text and text.strip():
            await self._call(cmd.Say(task=task.id, text=text, credentials=needed))

    async def do_shell(self) -> None:
        home = self._ui.home
        environ = None if Home.find() == home else {**os.environ, "SANDTOWER_HOME": str(home.data)}
        command = [sys.executable, "-P", "-m", "sandtower", "shell", self._task.id]
        status, complaint = await self._ui.terminal.lend(command, environ, listen=True)
        if status and complaint:
            raise SandtowerError(complaint)

    async def do_interrupt(self) -> None:
        task = self._task
        effect = "The running block or model call ends, and the task goes on."
        if await self._ui.ask(Confirm(f"Interrupt {naming([task])}?", [effect], "interrupt")):
            await self._call(cmd.Interrupt(task=task.id))

    async def do_pause(self) -> None:
        tasks = self._tasks
        if going := [task for task in tasks if task.state != "paused" and not task.ended]:
            self._report("Paused", await self._call(cmd.Pause(select=selection(going))))
        elif paused := [task for task in tasks if task.state == "paused"]:
            self._report("Unpaused", await self._call(cmd.Unpause(select=selection(paused))))
        else:
            raise SandtowerError(f"Nothing to pause: {naming(tasks)} ended.")

    async def do_limits(self) -> None:
        from sandtower.ui.flows.forms import raise_limits

        await raise_limits(self._ui, self._task)

    async def do_revoke(self) -> None:
        if not (granted := [task for task in self._tasks if task.grant]):
            raise SandtowerError("There is no standing approval to revoke.")
        for task in {
            task.batch if task.grant == "batch" else task.id: task for task in granted
        }.values():
            self._report("Revoked for", await self._call(cmd.SetGrant(task=task.id, grant=None)))

    async def do_cut_off(self) -> None:
        online = [t for t in self._tasks if t.spec.network.mode != "none" and not t.ended]
        for task in online:
            await self._call(cmd.Adjust(task=task.id, adjust=Adjustment(network="none")))
        self._ui.tell(f"Cut {naming(online)} off." if online else "It has no network to cut.")

    async def do_kill(self) -> None:
        if not (live := [task for task in self._tasks if not task.ended]):
            raise SandtowerError(f"Nothing to kill: {naming(self._tasks)} ended.")
        if await self._confirm("kill", live, "Sandboxes go. Files and transcripts are kept."):
            self._ui.tell(f"Killing {naming(live)}…")
            self._report("Killed", await self._call(cmd.Kill(select=selection(live))))

    async def do_resume(self) -> None:
        tasks = self._tasks
        resume = cmd.Resume(select=selection(tasks), credentials=credentials(tasks))
        self._report("Resumed", await self._call(resume))

    async def do_retry(self) -> None:
        tasks = self._tasks
        retry = cmd.Retry(select=selection(tasks), credentials=credentials(tasks))
        if await self._confirm(
            "retry", tasks, "A new task starts from the same prompt and inputs."
        ):
            outcome = await self._call(retry)
            self._ui.desk.follow_up(outcome.tasks)
            self._report("Started", outcome)

    async def do_other_model(self) -> None:
        from sandtower.ui.flows.forms import change_model

        if not (ended := [task for task in self._tasks if task.ended]):
            raise SandtowerError("A task keeps its model while it runs. Kill it first.")
        await change_model(self._ui, ended)

    async def do_fork(self) -> None:
        from sandtower.ui.flows.forms import fork

        await fork(self._ui, self._task)

    async def do_export(self) -> None:
        from sandtower.ui.flows.forms import export

        await export(self._ui, self._tasks)

    async def _confirm(self, verb: str, tasks: list[Task], effect: str) -> bool:
        names = "\n".join(f"  {task.id}  {one_line(task.name, 44)}  {task.state}" for task in tasks)
        question = Confirm(f"{verb.capitalize()} {naming(tasks)}?", [effect, "", names], verb)
        return bool(await self._ui.ask(question))

    def _report(self, done: str, outcome: cmd.Outcome) -> None:
        told = [f"{done} {naming(outcome.tasks)}."] if outcome.tasks else []
        ink = "bad" if outcome.problems else ""
        self._ui.tell(" ".join([*told, *outcome.problems[:3], *outcome.warnings[:3]]), ink)
