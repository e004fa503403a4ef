"""What a block was seen to use."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from sandtower.core.model import Model
from sandtower.core.spec import Language
from sandtower.core.text import one_line, well_formed

HintKind = Literal["delete", "spawn", "network", "decode", "hidden"]

_MOST_NAMES = 200
_LONGEST_NAME = 200
_MOST_HINTS = 100  # of each kind
_MOST_CARRIED = 3  # of each kind, since each takes a row of its own above the code


class Unreadable(Exception):
    """The code cannot be parsed. The message says why, in a few words."""


class CarriedHint(Model):
    """A hint of earlier code, which one of a block's names ties to that block."""

    line: int
    kind: HintKind
    name: str
    # Set if the block gives the name a meaning and the earlier code uses it, not the reverse.
    redefined: bool = False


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
    # These two are set only for a block of a shared session.
    carried: list[CarriedHint] = field(default_factory=list)
    doubt: str | None = None  # why the session's names may mean anything

    def runs_unseen_code(self) -> None:
        self.more_imports = self.more_commands = True

    def add_names(self, other: "CodeUsage") -> None:
        self.imports |= other.imports
        self.commands |= other.commands
        self.more_imports |= other.more_imports
        self.more_commands |= other.more_commands

    def absorb(self, inner: "CodeUsage", first_line: int, last_line: int) -> None:
        self.add_names(inner)
        self.hints |= {(min(first_line + n - 1, last_line), kind) for n, kind in inner.hints}
        self.problem = self.problem or inner.problem


class SessionUsage(Model):
    """What a block of a shared session uses. Its own text does not tell, so its request does.

    It is a `CodeUsage` cut to a size that can be journalled.
    """

    imports: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    more_imports: bool = False
    more_commands: bool = False
    hints: tuple[tuple[int, HintKind], ...] = ()
    carried: tuple[CarriedHint, ...] = ()
    problem: str | None = None
    doubt: str | None = None

    @classmethod
    def pack(cls, usage: CodeUsage) -> "SessionUsage":
        imports, commands = _first_names(usage.imports), _first_names(usage.commands)
        hints: list[tuple[int, HintKind]] = []
        carried: list[CarriedHint] = []
        for kind in get_args(HintKind):
            hints += sorted(hint for hint in usage.hints if hint[1] == kind)[:_MOST_HINTS]
            carried += [hint for hint in usage.carried if hint.kind == kind][:_MOST_CARRIED]
        return cls(
            imports=imports,
            commands=commands,
            more_imports=usage.more_imports or len(imports) < len(usage.imports),
            more_commands=usage.more_commands or len(commands) < len(usage.commands),
            hints=tuple(hints),
            carried=tuple(carried),
            problem=usage.problem and one_line(usage.problem),
            doubt=usage.doubt,
        )

    def unpack(self) -> CodeUsage:
        return CodeUsage(
            imports=set(self.imports),
            commands=set(self.commands),
            more_imports=self.more_imports,
            more_commands=self.more_commands,
            hints=set(self.hints),
            problem=self.problem,
            carried=list(self.carried),
            doubt=self.doubt,
        )


def _first_names(names: set[str]) -> tuple[str, ...]:
    """Those that fit. A module goes before the names inside it, since more rules speak of it."""
    fit = (name for name in names if len(name) <= _LONGEST_NAME and well_formed(name) == name)
    return tuple(sorted(fit, key=lambda name: (name.count("."), name))[:_MOST_NAMES])
