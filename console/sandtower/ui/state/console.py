"""All that the console knows, in one object that pages, panes and dialogs are given."""

import os
import time
from collections.abc import Callable, Container
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import ModelSpec
from sandtower.core.units import plural
from sandtower.settings.config import load_config
from sandtower.settings.home import Home
from sandtower.settings.resolve import plan_tasks, require_key
from sandtower.ui.keymap import Keymap
from sandtower.ui.state.approvals import ReviewQueue
from sandtower.ui.state.detail import TaskDetail
from sandtower.ui.state.guard import Keyboard
from sandtower.ui.state.link import Spawn, SupervisorLink


class FooterMessage:
    """A line for the footer, whose time runs from when it is first drawn."""

    def __init__(self, text: str = "", ink: str = "") -> None:
        self.ink = ink
        self._text = text
        self._lasts = 12.0 if ink else 4.0
        self._drawn: float | None = None

    def read(self) -> str:
        """The text, or nothing once its time is up."""
        self._drawn = self._drawn or time.monotonic()
        return self._text if time.monotonic() - self._drawn < self._lasts else ""

    def dismiss(self) -> None:
        """It stays for a moment, so that a key which was on its way does not sweep it off."""
        self._lasts = 2.0


class ConsoleState:
    """All that the console knows, which every page and widget is given.

    `changed` asks for a paint, within so many seconds if given. `spawn` runs a job.
    """

    def __init__(
        self, home: Home, read_only: bool, changed: Callable[..., None], spawn: Spawn
    ) -> None:
        self.home, self.read_only = home, read_only
        self.changed, self.spawn = changed, spawn
        self.link = SupervisorLink(home, read_only, changed, spawn)
        self.keyboard = Keyboard()
        self.message = FooterMessage()
        self.detail = TaskDetail(self.link)
        self.approvals = ReviewQueue(self.link, self.keyboard, self.tell)
        self.config_problems: list[str] = []
        self.default_model: ModelSpec | None = None  # the one that a new task would get
        self.model_problem: str | None = None  # why a new task could not call it
        self.tour = False  # The demo opened the console, so the header says what to try.
        self.saw_work = False  # A task has run, so the operator needs no advice on models.

    @property
    def keymap(self) -> Keymap:
        return self.link.adviser.keymap

    @property
    def title(self) -> str:
        waiting = len(self.link.requests)
        return f"({plural(waiting, 'approval')}) Sandtower" if waiting else "Sandtower"

    def tell(self, text: str, ink: str = "") -> None:
        """Say something in the footer, where it covers no code, as a toast would."""
        self.message = FooterMessage(text[:600], ink)
        self.changed(0)

    def read_config(self, themes: Container[str]) -> None:
        try:
            config = load_config(self.home)
        except SandtowerError as error:
            self.config_problems.append(str(error))
            return
        self.link.adviser.keymap = Keymap(config.keys, self.read_only, self.link.backend_can)
        self.config_problems += self.keymap.problems
        if config.theme and config.theme not in themes:
            self.config_problems.append(
                f"config.toml names an unknown theme, {config.theme!r}. "
                f"{self.keymap.key('theme')} chooses another."
            )

    def check_model(self) -> None:
        """Find the model of a new task. It reads files, so call it in a thread."""
        try:
            plan = plan_tasks(self.home, os.environ, Path.cwd(), prompts=["?"])
            self.default_model = plan.specs[0].model
            require_key(plan.specs, plan.credentials)
        except SandtowerError as error:
            self.model_problem = str(error)
