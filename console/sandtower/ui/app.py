"""The application: it starts the console, answers its messages, and paints changes in batches.

This module imports the rest of the console only after the first paint, which would otherwise
wait for pydantic to load.
"""

import asyncio
import gc
import os
import signal
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from textual import events
from textual.app import App, ComposeResult
from textual.widgets import Static
from textual.worker import Worker

from sandtower.core.errors import SandtowerError
from sandtower.settings.home import Home
from sandtower.ui import theme
from sandtower.ui.router import InputRouter
from sandtower.ui.terminal.driver import TerminalDriver
from sandtower.ui.terminal.terminal import Terminal

if TYPE_CHECKING:
    from sandtower.ui.flows.context import RunFlow
    from sandtower.ui.widgets.messages import AskText, CopyText, GoTo, RunAction, SelectTask

_BATCH = 0.05  # seconds for which changes are gathered before a paint


class Console(App[str], inherit_bindings=False):
    """The console. It exits with a line to print once the terminal is restored, or with None."""

    TITLE = "Sandtower"
    CSS_PATH = "console.tcss"
    # Textual's palette searches in the background, so a quick Enter runs a stale first match.
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = None

    def __init__(
        self, home: Home, *, read_only: bool = False, select: str | None = None, tour: bool = False
    ) -> None:
        # Only in its ANSI mode does Textual drop colours for NO_COLOR, and not turn them grey.
        super().__init__(TerminalDriver, ansi_color=True if "NO_COLOR" in os.environ else None)
        self.terminal = Terminal(self)
        self.router = InputRouter(self, super().on_event, self.update)
        self.crash: BaseException | None = None
        self._home, self._read_only, self._first_task = home, read_only, select
        self._tour = tour
        self._next_update: asyncio.TimerHandle | None = None
        # The lesser counts, so that an update which had to import something delays no other.
        self._update_costs = deque([0.0], maxlen=2)
        self.register_theme(theme.DARK)
        self.register_theme(theme.LIGHT)
        chosen = theme.remembered(home.config)
        if self.no_color:
            self.theme = theme.COLOURLESS
        else:
            self.theme = chosen if chosen in self.available_themes else theme.DARK.name

    def compose(self) -> ComposeResult:
        yield Static("Sandtower", id="brand")
        yield Static("Loading…", id="loading")

    def on_mount(self) -> None:
        self.call_after_refresh(self.call_later, self._open)
        if not self.is_headless:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
            self.set_interval(1, _end_with_the_terminal)

    async def _open(self) -> None:
        from sandtower.ui.flows.context import FlowContext
        from sandtower.ui.flows.general import finish_starting
        from sandtower.ui.pages.navigator import Navigator
        from sandtower.ui.state.console import ConsoleState

        self.state = ConsoleState(self._home, self._read_only, self.update_soon, self.spawn)
        self.state.tour = self._tour
        self.state.read_config(self.available_themes)
        self.set_keymap(self.state.keymap.for_textual())
        self.flow_context = FlowContext(self, self.state, self.terminal)
        self.navigator = Navigator(self, self.state)
        self.spawn(self.state.link.run)
        self.spawn(partial(finish_starting, self.flow_context, self._first_task))
        await self.push_screen(self.navigator.main)
        self.spawn(partial(self.router.run, self.state))
        self.set_interval(1, self.update_soon)
        self.call_after_refresh(_shorten_gc_pauses)

    def on_unmount(self) -> None:
        self.terminal.set_title("")
        self.terminal.viewer.close()

    def update_soon(self, after: float = _BATCH) -> None:
        """However much changes, updating takes no more than a fifth of the time."""
        loop = asyncio.get_running_loop()
        when = loop.time() + max(after, 4 * min(self._update_costs))
        if self._next_update is None or when < self._next_update.when():
            if self._next_update:
                self._next_update.cancel()
            self._next_update = loop.call_at(when, self.call_later, self._timed_update)

    def _timed_update(self) -> None:
        self._next_update = None
        began = time.process_time()
        self.update()
        self._update_costs.append(min(time.process_time() - began, 0.1))

    def update(self) -> None:
        """Bring the screen in line with the state."""
        if self.is_running and not self.terminal.lent:
            self.terminal.set_title(self.state.title)
            self.navigator.update()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self.router.inputs.put_nowait(event)
        elif not isinstance(event, events.Key):  # A key that comes back was routed already.
            await super().on_event(event)

    async def on_run_action(self, message: "RunAction") -> None:
        await self.router.perform(message.name, message.widget)
        self.update_soon(0)

    def on_run_flow(self, message: "RunFlow") -> None:
        self.spawn(partial(message.flow, self.flow_context, *message.arguments, **message.keywords))

    def on_ask_text(self, message: "AskText") -> None:
        self.spawn(partial(self.flow_context.answer, message))

    def on_copy_text(self, message: "CopyText") -> None:
        self.spawn(partial(self.flow_context.copy, message.text))

    def on_go_to(self, message: "GoTo") -> None:
        self.navigator.go(message.destination, message.tasks)
        self.update_soon(0)

    def on_select_task(self, message: "SelectTask") -> None:
        self.navigator.main.tasks.select(message.task)
        self.update_soon(0)

    def spawn(self, job: Callable[[], Awaitable[object]]) -> Worker[None]:
        """Run a job in a worker. An error that is meant for people shows in the footer."""
        return self.run_worker(partial(self._run_job, job), description="job")

    async def _run_job(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except SandtowerError as error:
            self.state.tell(self.state.link.explain(error), "bad")
        except Exception as error:
            self._handle_exception(error)  # The worker would wrap it, and lose its traceback.
        self.update_soon(0)

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or error
        super()._handle_exception(error)
        self._exit_renderables.clear()  # Textual's report prints every local variable.


def _end_with_the_terminal() -> None:
    """A parent such as make passes no SIGHUP on, and Textual reads a dead terminal for ever."""
    if not os.isatty(0):
        signal.raise_signal(signal.SIGHUP)


def _shorten_gc_pauses() -> None:
    """A full collection walks every module's objects, for long enough to delay a key."""
    gc.freeze()
    gc.set_threshold(20_000)
