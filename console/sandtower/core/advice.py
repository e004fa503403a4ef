"""Advice: words around things that the operator can do, which each front end names in its own way.

The command line and JSON give an act's command. The console gives the key that does the same.
"""

from collections.abc import Mapping
from shlex import quote
from typing import Literal

from sandtower.core.model import Model

ActKind = Literal[
    "list_tasks",
    "list_history",
    "list_batches",
    "list_requests",
    "read_transcript",
    "list_files",
    "save_files",
    "list_changes",
    "approve",
    "deny",
    "say",
    "shell",
    "interrupt",
    "unpause",
    "change_limits",
    "change_model",
    "kill",
    "resume",
    "resume_batch",
    "retry",
    "fork",
    "discard",
    "check",
    "remedy",
    "prune",
    "slots",
]


class Act(Model):
    """Something that both a command and a key can do."""

    kind: ActKind
    command: str  # as it stands in a sentence, with its backquotes if it has any
    detail: str = ""  # what the operator must know to do it by key, such as "memory 2g"

    def __str__(self) -> str:
        return self.command


class Advice(Model):
    """A sentence or two. As a string, it names commands."""

    parts: tuple[str | Act, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def acts(self) -> list[Act]:
        return [part for part in self.parts if isinstance(part, Act)]


def advise(*parts: str | Act | Advice) -> Advice:
    nested = (part.parts if isinstance(part, Advice) else (part,) for part in parts)
    return Advice(parts=tuple(part for group in nested for part in group))


def act(kind: ActKind, arguments: str, detail: str = "") -> Act:
    """An act whose command stands in backquotes. `arguments` follow the program's name."""
    return Act(kind=kind, command=f"`sandtower {arguments}`", detail=detail)


def say(task: str) -> Act:
    return act("say", f'say {task} "..."')


def interrupt(task: str) -> Act:
    return act("interrupt", f"interrupt {task}")


def resume(task: str, detail: str = "") -> Act:
    return act("resume", f"resume {task}", detail)


def resume_batch(batch: str, detail: str = "") -> Act:
    return act("resume_batch", f"resume --batch {batch}", detail)


def shell(task: str) -> Act:
    return act("shell", f"shell {task}")


def kill(task: str) -> Act:
    return act("kill", f"kill {task}")


def logs(task: str) -> Act:
    return act("read_transcript", f"logs {task}")


def change_limits(command: str, task: str, settings: Mapping[str, object]) -> Act:
    """`command` is `set` or `resume`. `settings` are the new values, by their keys."""
    pairs = settings.items()
    flags = " ".join(f"--{key.replace('_', '-')} {quote(str(value))}" for key, value in pairs)
    fields = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in pairs)
    return act("change_limits", f"{command} {task} {flags}", fields)


RESUME_ALL = act("resume", "resume --all")
SLOTS = act("slots", "slots N")
PRUNE = act("prune", "prune", "on tasks that have ended")
