"""The pages, the way between them, and the actions that work on all of them."""

import asyncio
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted, Requested, StateChanged
from sandtower.core.spec import ModelSpec
from sandtower.core.state import Task
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Push
from sandtower.settings.config import load_config
from sandtower.ui.actions import Actor
from sandtower.ui.flows import general
from sandtower.ui.flows.operations import Operations
from sandtower.ui.keymap import Keymap
from sandtower.ui.pages.main import MainPage
from sandtower.ui.pages.page import Page
from sandtower.ui.pages.view import View
from sandtower.ui.widgets.pane import Pane

if TYPE_CHECKING:
    from sandtower.ui.app import Console
    from sandtower.ui.pages.fleet import FleetPage


class Desk(Actor):
    SCOPES: ClassVar[tuple[str, ...]] = ("Everywhere",)

    def __init__(self, ui: "Console") -> None:
        self.main = MainPage()
        self.page: Page = self.main
        self.operations = Operations(ui)
        self.problems: list[str] = []  # with the settings
        self.model: ModelSpec | None = None  # that a new task would get
        self.no_model: str | None = None  # why it would get none
        self.saw_work = False  # then the operator has a model, and needs no advice
        self._ui = ui
        self._attended = ""

    async def open(self) -> None:
        ui = self._ui
        try:
            config = load_config(ui.home)
            ui.keymap = Keymap(config.keys, ui.read_only)
            self.problems += ui.keymap.problems
            if config.theme and config.theme not in ui.available_themes:
                self.problems.append(
                    f"config.toml names an unknown theme, {config.theme!r}. "
                    f"{ui.keymap.key('theme')} chooses another."
                )
        except SandtowerError as error:
            self.problems.append(str(error))
        ui.session.listeners += [self._hear, self.main.approvals.decisions.hear]
        await ui.push_screen(self.main)
        ui.spawn(self._settle_in())

    def views(self) -> list[View[Any]]:
        stack = [view for view in self._ui.screen_stack if isinstance(view, View)]
        shown = stack[stack.index(self.page) :] if self.page in stack else []
        return [view for view in shown if view.is_mounted]

    def title(self) -> str:
        waiting = len(self._ui.session.requests)
        return f"({plural(waiting, 'approval')}) Sandtower" if waiting else "Sandtower"

    def show(self, page: Page) -> None:
        if page is self._ui.screen:
            return
        while self._ui.screen is not self.main:
            self._ui.pop_screen()
        self.page = page
        if page is not self.main:
            self._ui.mounting = self._ui.push_screen(page)

    def go(self, pane: Pane, task: str | None = None) -> None:
        self.show(self.main)
        if task:
            self.main.tasks.select(task)
            self.main.approvals.show_task(task)
        self.main.go(pane)

    def follow_up(self, started: list[Task]) -> None:
        """Select the first of the tasks that the operator has just started."""
        if started:
            self._ui.session.adopt(started[:1])
            self.main.tasks.select(started[0].id)

    def offers(self, action: str) -> bool:
        return action != "connect" or self._ui.session.problem is not None

    def do_tasks(self) -> None:
        self.go(self.main.tasks)

    def do_detail(self) -> None:
        self.go(self.main.tab)

    def do_approvals(self) -> None:
        self.go(self.main.approvals)

    def do_fleet(self) -> None:
        if self.page is self.main and self.main.tasks.cursor:
            self._fleet.table.select(self.main.tasks.cursor)
        self.show(self._fleet)

    @cached_property
    def _fleet(self) -> "FleetPage":
        """Kept, so that its order, filter and marks outlast a visit to another page."""
        from sandtower.ui.pages.fleet import FleetPage

        page = FleetPage()
        self._ui.install_screen(page, "fleet")
        return page

    def do_reaper(self) -> None:
        from sandtower.ui.pages.reaper import ReaperPage

        self.show(ReaperPage())

    def do_audit(self) -> None:
        from sandtower.ui.pages.audit import AuditPage

        self.show(AuditPage())

    def do_back(self) -> None:
        self.page.back()

    def do_attention(self) -> None:
        summary = self._ui.session.summary
        alarmed = [task for task in summary.working if task.alarms]
        ids = [task.id for task in (*summary.stuck, *alarmed, *summary.waiting)]
        if not ids:
            self._ui.tell("No task is stuck or waiting.")
            return
        again = self._attended in ids and self._attended == self.main.tasks.cursor
        self._attended = ids[(ids.index(self._attended) + 1) % len(ids) if again else 0]
        self.go(self.main.tasks, self._attended)

    def do_connect(self) -> None:
        self._ui.session.start_supervisor()

    async def do_new_task(self) -> None:
        from sandtower.ui.dialogs.new_task import NewTask

        await self._ui.ask(NewTask())

    async def do_slots(self) -> None:
        await general.change_slots(self._ui)

    async def do_theme(self) -> None:
        await general.choose_theme(self._ui)

    async def do_commands(self) -> None:
        await general.run_command(self._ui, self.page.actors())

    async def do_help(self) -> None:
        await general.show_help(self._ui, self.page.actors())

    async def do_quit(self) -> None:
        await general.leave(self._ui)

    def _hear(self, push: Push) -> None:
        self.saw_work |= isinstance(push, StateChanged)
        asked = isinstance(push, Requested) and push.asked
        if asked or (isinstance(push, Noted) and push.level == "alarm"):
            self._ui.terminal.ring()

    async def _settle_in(self) -> None:
        ui = self._ui
        await ui.session.attached.wait()
        self.saw_work |= bool(ui.session.summary.live)
        if ui.session.requests:
            ui.terminal.ring()
        if ui.first_task:
            if ui.first_task not in ui.session.tasks:
                wanted = cmd.Selection(tasks=(ui.first_task,))
                ui.session.adopt(await ui.session.call(cmd.ListTasks(select=wanted)))
            self.go(self.main.tasks, ui.first_task)
        if not self.problems:
            await asyncio.to_thread(self._check_model)

    def _check_model(self) -> None:
        from sandtower.settings.resolve import plan_tasks, require_key

        try:
            plan = plan_tasks(self._ui.home, os.environ, Path.cwd(), prompts=["?"])
            self.model = plan.specs[0].model
            require_key(plan.specs, plan.credentials)
        except SandtowerError as error:
            self.no_model = str(error)
