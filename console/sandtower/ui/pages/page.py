"""The base of pages, with the actions that work on all of them."""

from collections.abc import Awaitable, Callable
from functools import partialmethod
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widget import Widget

from sandtower.core.state import Task
from sandtower.ui.actions import SCOPES
from sandtower.ui.flows import changes, forms, general, operations, pictures, results
from sandtower.ui.flows.context import FlowContext, RunFlow
from sandtower.ui.flows.new_task import new_task
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.footer import PageFooter
from sandtower.ui.panes.header import PageHeader
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.messages import Destination, GoTo

_TASK_SCOPES = ("A task", "An ended task", "Results")
PAGE_SCOPES = (*_TASK_SCOPES, "Everywhere")
TASK_ACTIONS = {action.name for scope in _TASK_SCOPES for action in SCOPES[scope]}
RESULT_ACTIONS = {action.name for action in SCOPES["Results"]}


class Page(Screen[None], inherit_bindings=False):
    """A full screen: the header, its `body`, and a footer with hints for `FOOTER`."""

    BINDINGS = bindings(*PAGE_SCOPES)
    FOOTER: ClassVar[tuple[str, ...]]
    ADVISES: ClassVar[bool] = False  # whether its header says how to set up a model

    body: Widget

    def __init__(self, state: ConsoleState) -> None:
        super().__init__()
        self.state = state

    def load(self) -> None:
        """Point the loaders at what is selected. It is called after every change of state."""

    def leave(self) -> None:
        """Stop the loaders, since another page is about to show."""

    @property
    def selected_task(self) -> Task | None:
        """The task that task keys act on."""
        return None

    @property
    def chosen_tasks(self) -> list[Task]:
        """The tasks for a key that can act on several."""
        return [task] if (task := self.selected_task) else []

    @property
    def marked_tasks(self) -> list[Task]:
        """Those that the operator has marked one by one."""
        return []

    def compose(self) -> ComposeResult:
        yield PageHeader(self.state, self.ADVISES)
        yield self.body
        yield PageFooter(self.state, self.FOOTER, lambda: self.selected_task)

    def on_mount(self) -> None:
        self.set_focus(self.focus_chain[0])

    def on_screen_resume(self) -> None:
        self.state.changed(0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in TASK_ACTIONS:
            return self.selected_task is not None
        return action != "connect" or self.state.link.problem is not None

    def action_connect(self) -> None:
        self.state.link.start_supervisor()

    def _go_to(self, destination: Destination) -> None:
        self.post_message(GoTo(destination))

    def _start(self, flow: Callable[[FlowContext], Awaitable[None]]) -> None:
        self.post_message(RunFlow(flow))

    def _with_focus(self, flow: Callable[[FlowContext, list[DOMNode]], Awaitable[None]]) -> None:
        self.post_message(RunFlow(flow, (self.focused or self).ancestors_with_self))

    def _with_task(self, flow: Callable[[FlowContext, Task], Awaitable[None]]) -> None:
        if task := self.selected_task:
            self.post_message(RunFlow(flow, task))

    def _with_tasks(self, flow: Callable[[FlowContext, list[Task]], Awaitable[object]]) -> None:
        if tasks := self.chosen_tasks:
            self.post_message(RunFlow(flow, tasks))

    def _grade(self, grade: Literal["passed", "failed"] | None) -> None:
        if tasks := self.chosen_tasks:
            self.post_message(RunFlow(results.grade, tasks, grade))

    def _go_with_task(self, destination: Destination) -> None:
        tasks = [task] if (task := self.selected_task) else []
        self.state.link.adopt(tasks)
        self.post_message(GoTo(destination, [task.id for task in tasks]))

    def action_compare(self) -> None:
        if task := self.selected_task:
            self.post_message(RunFlow(changes.compare, task, self.marked_tasks))

    def action_prune(self) -> None:
        self._with_tasks(results.prune)

    def action_back(self) -> None:
        self._go_to("main")

    action_tasks = partialmethod(_go_to, "tasks")
    action_detail = partialmethod(_go_to, "detail")
    action_approvals = partialmethod(_go_to, "approvals")
    action_fleet = partialmethod(_go_to, "fleet")
    action_reaper = partialmethod(_go_to, "reaper")
    action_audit = partialmethod(_go_to, "audit")
    action_batch = partialmethod(_go_with_task, "batch")
    action_changes = partialmethod(_go_with_task, "changes")
    action_attention = partialmethod(_go_to, "attention")
    action_new_task = partialmethod(_start, new_task)
    action_slots = partialmethod(_start, general.change_slots)
    action_theme = partialmethod(_start, general.choose_theme)
    action_quit = partialmethod(_start, general.leave)
    action_commands = partialmethod(_with_focus, general.run_command)
    action_help = partialmethod(_with_focus, general.show_help)
    action_why = partialmethod(_with_task, operations.explain)
    action_charts = partialmethod(_with_task, pictures.show_charts)
    action_say = partialmethod(_with_task, operations.say)
    action_shell = partialmethod(_with_task, operations.open_shell)
    action_interrupt = partialmethod(_with_task, operations.interrupt)
    action_limits = partialmethod(_with_task, forms.raise_limits)
    action_fork = partialmethod(_with_task, forms.fork)
    action_pause = partialmethod(_with_tasks, operations.pause)
    action_revoke = partialmethod(_with_tasks, operations.revoke)
    action_cut_off = partialmethod(_with_tasks, operations.cut_off)
    action_kill = partialmethod(_with_tasks, operations.kill)
    action_discard = partialmethod(_with_tasks, operations.discard)
    action_resume = partialmethod(_with_tasks, operations.resume)
    action_retry = partialmethod(_with_tasks, operations.retry)
    action_other_model = partialmethod(_with_tasks, forms.change_model)
    action_export = partialmethod(_with_tasks, forms.export)
    action_grade_passed = partialmethod(_grade, "passed")
    action_grade_failed = partialmethod(_grade, "failed")
    action_ungrade = partialmethod(_grade, None)
    action_check = partialmethod(_with_tasks, results.check)
    action_dismiss_tasks = partialmethod(_with_tasks, results.dismiss)
