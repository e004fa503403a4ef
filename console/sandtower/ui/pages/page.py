"""The base of pages, with the actions that work on all of them."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.dom import DOMNode
from textual.screen import Screen

from sandtower.core.state import Task
from sandtower.ui.actions import SCOPES
from sandtower.ui.flows import forms, general, operations
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.flows.new_task import new_task
from sandtower.ui.keymap import bindings
from sandtower.ui.panes.footer import PageFooter
from sandtower.ui.panes.header import PageHeader
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.messages import GoTo

PAGE_SCOPES = ("A task", "An ended task", "Everywhere")
TASK_ACTIONS = {action.name for action in (*SCOPES["A task"], *SCOPES["An ended task"])}


class Page(Screen[None], inherit_bindings=False):
    """A full screen: the header, its own `panes`, and a footer with hints for `FOOTER`."""

    BINDINGS = bindings(*PAGE_SCOPES)
    FOOTER: ClassVar[tuple[str, ...]]
    ADVISES: ClassVar[bool] = False  # whether its header says how to set up a model

    def __init__(self, state: ConsoleState) -> None:
        super().__init__()
        self.state = state

    def panes(self) -> ComposeResult:
        raise NotImplementedError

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
        return [self._subject]

    @property
    def _subject(self) -> Task:
        task = self.selected_task
        assert task, "Task keys are offered only while a task is selected."
        return task

    @property
    def _focus_path(self) -> list[DOMNode]:
        return (self.focused or self).ancestors_with_self

    def compose(self) -> ComposeResult:
        yield PageHeader(self.state, self.ADVISES)
        yield from self.panes()
        yield PageFooter(self.state, self.FOOTER)

    def on_mount(self) -> None:
        self.set_focus(self.focus_chain[0])

    def on_screen_resume(self) -> None:
        self.state.changed(0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in TASK_ACTIONS:
            return self.selected_task is not None
        return action != "connect" or self.state.link.problem is not None

    def action_tasks(self) -> None:
        self.post_message(GoTo("tasks"))

    def action_detail(self) -> None:
        self.post_message(GoTo("detail"))

    def action_approvals(self) -> None:
        self.post_message(GoTo("approvals"))

    def action_fleet(self) -> None:
        self.post_message(GoTo("fleet"))

    def action_reaper(self) -> None:
        self.post_message(GoTo("reaper"))

    def action_audit(self) -> None:
        self.post_message(GoTo("audit"))

    def action_attention(self) -> None:
        self.post_message(GoTo("attention"))

    def action_back(self) -> None:
        self.post_message(GoTo("main"))

    def action_new_task(self) -> None:
        self.post_message(RunFlow(new_task))

    def action_slots(self) -> None:
        self.post_message(RunFlow(general.change_slots))

    def action_theme(self) -> None:
        self.post_message(RunFlow(general.choose_theme))

    def action_commands(self) -> None:
        self.post_message(RunFlow(general.run_command, self._focus_path))

    def action_help(self) -> None:
        self.post_message(RunFlow(general.show_help, self._focus_path))

    def action_quit(self) -> None:
        self.post_message(RunFlow(general.leave))

    def action_why(self) -> None:
        self.post_message(RunFlow(operations.explain, self._subject))

    def action_say(self) -> None:
        self.post_message(RunFlow(operations.say, self._subject))

    def action_shell(self) -> None:
        self.post_message(RunFlow(operations.open_shell, self._subject))

    def action_interrupt(self) -> None:
        self.post_message(RunFlow(operations.interrupt, self._subject))

    def action_limits(self) -> None:
        self.post_message(RunFlow(forms.raise_limits, self._subject))

    def action_fork(self) -> None:
        self.post_message(RunFlow(forms.fork, self._subject))

    def action_pause(self) -> None:
        self.post_message(RunFlow(operations.pause, self.chosen_tasks))

    def action_revoke(self) -> None:
        self.post_message(RunFlow(operations.revoke, self.chosen_tasks))

    def action_cut_off(self) -> None:
        self.post_message(RunFlow(operations.cut_off, self.chosen_tasks))

    def action_kill(self) -> None:
        self.post_message(RunFlow(operations.kill, self.chosen_tasks))

    def action_resume(self) -> None:
        self.post_message(RunFlow(operations.resume, self.chosen_tasks))

    def action_retry(self) -> None:
        self.post_message(RunFlow(operations.retry, self.chosen_tasks))

    def action_other_model(self) -> None:
        self.post_message(RunFlow(forms.change_model, self.chosen_tasks))

    def action_export(self) -> None:
        self.post_message(RunFlow(forms.export, self.chosen_tasks))

    def action_connect(self) -> None:
        self.state.link.start_supervisor()
