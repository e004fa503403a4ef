"""What a block was seen to use."""

from dataclasses import dataclass, field
from typing import Literal

from sandtower.core.model import Model
from sandtower.core.spec import Language

HintKind = Literal["delete", "spawn", "network", "decode", "hidden"]


class Unreadable(Exception):
    """The code cannot be parsed. The message says why, in a few words."""


class SessionUsage(Model):
    """What a block of a shared session uses. Its own text does not tell, so its request does."""

    problem: str | None = None


@dataclass
class CodeUsage:
    """The modules and commands that a block uses, and the hints for its lines."""

    imports: set[str] = field(default_factory=set)  # dotted, as far as the code spells them out
    commands: set[str] = field(default_factory=set)
    # Set when the code chooses modules or commands as it runs, so the sets may lack some.
    more_imports: bool = False
    more_commands: bool = False
    hints: set[tuple[int, HintKind]] = field(default_factory=set)  # each with its line
    # Code inside the code, such as the text after `sh -c`, with the line that it starts on.
    embedded: list[tuple[Language, str, int]] = field(default_factory=list)
    problem: str | None = None

    def runs_unseen_code(self) -> None:
        self.more_imports = self.more_commands = True

    def absorb(self, inner: "CodeUsage", first_line: int, last_line: int) -> None:
        self.imports |= inner.imports
        self.commands |= inner.commands
        self.more_imports |= inner.more_imports
        self.more_commands |= inner.more_commands
        self.hints |= {(min(first_line + n - 1, last_line), kind) for n, kind in inner.hints}
        self.problem = self.problem or inner.problem
