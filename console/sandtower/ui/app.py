"""The application: it routes keys to actions, and paints changes in batches.

Nothing that this module imports loads pydantic, so that the first paint does not wait for it.
"""

import asyncio
import gc
import inspect
import os
import re
import signal
import time
from collections import deque
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App, ComposeResult
from textual.widget import AwaitMount

from sandtower.core.errors import SandtowerError
from sandtower.core.text import visible
from sandtower.settings.home import Home
from sandtower.ui import theme
from sandtower.ui.actions import ACTIONS, Actor
from sandtower.ui.keymap import Keymap, offered
from sandtower.ui.state.guard import Keyboard
from sandtower.ui.state.message import Message
from sandtower.ui.terminal import Terminal
from sandtower.ui.widgets.canvas import Canvas
from sandtower.ui.widgets.opening import Opening

if TYPE_CHECKING:
    from sandtower.ui.dialogs.dialog import Dialog
    from sandtower.ui.pages.desk import Desk
    from sandtower.ui.pages.view import View
    from sandtower.ui.state.session import Session

T = TypeVar("T")

_BATCH = 0.05


class Console(App[str], inherit_bindings=False):
    TITLE = "Sandtower"
    ENABLE_COMMAND_PALETTE = False  # the registry of actions has its own
    ALLOW_SELECT = False
    AUTO_FOCUS = None

    session: "Session"
    desk: "Desk"

    def __init__(self, home: Home, *, read_only: bool = False, select: str | None = None) -> None:
        # Only in its ANSI mode does Textual drop colours for NO_COLOR, and not turn them grey.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.home, self.read_only, self.first_task = home, read_only, select
        self.keymap = Keymap(read_only=read_only)
        self.keyboard = Keyboard()
        self.terminal = Terminal(self)
        self.message = Message()
        self.crash: BaseException | None = None
        self.mounting: AwaitMount | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._next_paint: asyncio.TimerHandle | None = None
        # The lesser counts, so that a paint which had to import something delays no other.
        self._paint_costs = deque([0.0], maxlen=2)
        self.register_theme(theme.DARK)
        self.register_theme(theme.LIGHT)
        self.wear(theme.remembered(home.config))

    def compose(self) -> ComposeResult:
        yield Opening()

    def on_mount(self) -> None:
        self.call_after_refresh(self.call_later, self._open)
        if not self.is_headless:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)

    async def _open(self) -> None:
        from sandtower.ui.pages.desk import Desk
        from sandtower.ui.state.session import Session

        self.session = Session(self.home, self.read_only, self.repaint)
        self.spawn(self.session.run())
        self.desk = Desk(self)
        await self.desk.open()
        self.set_interval(1, self.repaint)
        self.call_after_refresh(_spare_the_collector)

    async def on_unmount(self) -> None:
        self.terminal.set_title("")
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    def wear(self, name: str | None) -> None:
        known = name if name and name in self.available_themes else theme.DARK.name
        self.theme = theme.COLOURLESS if self.no_color else known
        self.palette = theme.Palette(self.current_theme)
        for screen in self.screen_stack:
            for widget in screen.walk_children(Canvas):
                widget.refresh()

    # Painting

    @property
    def views(self) -> "list[View[Any]]":
        """The page that shows, and the dialogs over it."""
        return self.desk.views() if hasattr(self, "desk") else []

    def repaint(self, after: float = _BATCH) -> None:
        """Paint soon. However much changes, painting takes no more than a fifth of the time."""
        loop = asyncio.get_running_loop()
        when = loop.time() + max(after, 4 * min(self._paint_costs))
        if self._next_paint is None or when < self._next_paint.when():
            if self._next_paint:
                self._next_paint.cancel()
            self._next_paint = loop.call_at(when, self.call_later, self._paint_batch)

    def _paint_batch(self) -> None:
        self._next_paint = None
        began = time.process_time()
        self.paint()
        self._paint_costs.append(min(time.process_time() - began, 0.1))

    def paint(self) -> None:
        if self.is_running and not self.terminal.lent:
            for view in self.views:
                view.paint()

    def tell(self, text: str, ink: str = "") -> None:
        """Say something in the footer, where it covers no code."""
        self.message = Message(text[:600], ink)
        self.repaint(0)

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(visible(text))
        self.tell(f"Sent {len(text):,} characters to the terminal's clipboard.")

    # Acting

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if self.mounting:
                mounting, self.mounting = self.mounting, None
                await mounting  # so that typing ahead reaches the dialog, not the page under it
            if self.views and await self._take(event):
                return
        elif isinstance(event, events.MouseDown) and not event.is_forwarded:
            self.keyboard.press("mouse", event.time)
        await super().on_event(event)

    async def _take(self, event: events.Key | events.Paste) -> bool:
        self.app_focus = True
        if isinstance(event, events.Paste):
            # Text fields pass whatever they hold to the terminal.
            event.text = visible(re.sub(r"\r\n?", "\n", event.text).replace("\xa0", " "))
            self.keyboard.stray()
            self.paint()
            return False
        self.keyboard.press(_name(event), event.time)
        self.message.dismiss()
        view = self.views[-1]
        if view.typing:
            if event.is_printable:
                return False
            await view.typed()
            if not (await self._dispatch(event) or await view.edit(event.key)):
                return False
        elif not await self._dispatch(event):
            self.keyboard.stray()
        self.paint()
        return True

    async def _dispatch(self, event: events.Key) -> bool:
        if found := self.keymap.find(_name(event), self.views[-1].actors()):
            self.perform(found[1].name, found[0])
            await asyncio.sleep(0)  # a flow gets as far as its first dialog before the next key
        return found is not None

    def perform(self, name: str, actor: object = None) -> None:
        """Do an action by `actor`, or else by the nearest one that offers it."""
        if not self.keymap.allows(ACTIONS[name]):
            self.tell("This console is read-only.", "dim")
            return
        actors = self.views[-1].actors()
        if isinstance(actor, Actor):
            actors.insert(0, actor)
        owners = (owner for owner, action in offered(actors) if action.name == name)
        if owner := next(owners, None):
            result = getattr(owner, f"do_{name}")()
            if inspect.iscoroutine(result):
                self.spawn(result)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._finished)
        return job

    def _finished(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        try:
            job.result()
        except asyncio.CancelledError:
            return
        except SandtowerError as error:
            self.tell(str(error), "bad")
        except Exception as error:
            self._handle_exception(error)
        self.repaint(0)

    async def ask(self, dialog: "Dialog[T]") -> T | None:
        """None if the operator backs out."""
        self.mounting = self.push_screen(dialog)
        return await dialog.answer

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or error
        super()._handle_exception(error)
        self._exit_renderables.clear()  # Textual's report prints every local variable


def _spare_the_collector() -> None:
    """A full collection walks every module's objects, for long enough to delay a key."""
    gc.freeze()
    gc.set_threshold(20_000)


def _name(event: events.Key) -> str:
    printable = event.is_printable and event.key != "space" and "+" not in event.key
    return event.character if printable and event.character else event.key
