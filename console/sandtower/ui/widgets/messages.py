"""What a widget can ask of the console. Each message bubbles up to the app, which answers it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from textual.message import Message
from textual.widget import Widget

Destination = Literal[
    "main",
    "tasks",
    "detail",
    "changes",
    "approvals",
    "attention",
    "fleet",
    "batch",
    "split",
    "compare",
    "reaper",
    "audit",
]
MOST_SIDE_BY_SIDE = 4  # tasks, for "split" and "compare"


@dataclass
class RunAction(Message):
    """Carry out an action of the registry, as its key would."""

    name: str
    widget: Widget


@dataclass
class GoTo(Message):
    """Show a page or a pane of the main page, with these tasks selected."""

    destination: Destination
    tasks: Sequence[str] = ()


@dataclass
class SelectTask(Message):
    """Select a task on the main page, and leave the focus where it is."""

    task: str


@dataclass
class AskText(Message):
    """Ask for a line of text. `answered` gets it, or None if the operator backs out."""

    label: str
    answered: Callable[[str | None], Awaitable[None]]
    hint: str = ""
    value: str = ""
    changed: Callable[[str], None] | None = None  # called as the operator types


@dataclass
class CopyText(Message):
    """Put text on the clipboard."""

    text: str
