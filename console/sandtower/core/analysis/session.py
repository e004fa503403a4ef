"""Reads the Python blocks of one shared session, each in the light of those before it.

A block is read as if the earlier statements that it depends on stood in front of it.
"""

import ast
import re
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from sandtower.core.analysis.block import mark_hidden
from sandtower.core.analysis.history import SourceSearch, StatementHistory
from sandtower.core.analysis.names import STAR, NameEffect
from sandtower.core.analysis.python import skim_python
from sandtower.core.analysis.shell import skim_shell
from sandtower.core.analysis.statements import (
    RESULT,
    START,
    Meanings,
    Resolved,
    Statement,
    number_statements,
    parse_statements,
    resolve,
)
from sandtower.core.analysis.usage import CarriedHint, CodeUsage, SessionUsage, Unreadable
from sandtower.core.text import one_line

_MOST_STATEMENTS = 10_000
_MOST_CHARACTERS = 1_000_000
_MOST_READ_AGAIN = 400_000  # characters, for one block
# What a block can change for later ones without any name: the folder, variables and the path.
_SURROUNDINGS = re.compile(r"chdir|environ|putenv|umask|sys\.path|%(?:cd|pushd|popd|env|set_env)\b")
_UNSEEN = "an earlier block ran code that rules cannot read, so any name may mean anything"
_TOO_LONG = "the kernel has run more code than rules can follow, so any name may mean anything"


class EarlierBlock(NamedTuple):
    """A block that a kernel has run, and the snapshot of the files that it found, if known."""

    code: str
    files: str | None


class NeededBlocks(NamedTuple):
    """The earlier blocks that one block depends on."""

    finished: list[EarlierBlock]  # in the order they ran
    unfinished: int  # those that were stopped, which it would not do to run again


@dataclass(frozen=True)
class _Block:
    code: str
    files: str | None
    finished: bool
    numbers: range  # of its statements


@dataclass
class _Reading:
    """A block, and what would change in the session if it ran."""

    code: str
    nodes: list[ast.stmt]
    statements: list[Statement]
    meanings: Meanings
    resolved: dict[int, Resolved] = field(default_factory=dict)  # by the statements' numbers
    # Earlier statements with deferred code that reads a name to which this block gives a meaning.
    redefined: dict[int, str] = field(default_factory=dict)

    @property
    def opens_session(self) -> bool:
        return any(resolved.opens_session for resolved in self.resolved.values())

    def free_names(self) -> set[str]:
        reads = (read for statement in self.statements for read in statement.since.items())
        return {name for name, since in reads if since == START}

    def first_lines(self) -> dict[str, int]:
        """Where each name first stands. An import's names have only their statement's line."""
        lines: dict[str, int] = {}
        for statement, node in zip(self.statements, self.nodes, strict=True):
            spelled = [(n.lineno, n.id) for n in ast.walk(node) if isinstance(n, ast.Name)]
            others = [(node.lineno, name) for name in (*statement.since, *statement.names.bound)]
            for line, name in sorted(spelled) + others:
                lines.setdefault(name, line)
        return lines


class SessionReader:
    """What one kernel has run. Its methods may be called from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session = _Session()

    def read(self, code: str) -> SessionUsage:
        """What the block would use if it ran next. Never raises."""
        with self._lock:
            usage = self._session.usage_of(code)
        mark_hidden(code, usage)
        return SessionUsage.pack(usage)

    def remember(
        self, code: str, finished: bool, parsed: bool = True, files: str | None = None
    ) -> None:
        """The kernel has had the block. `finished` is False if it was stopped from outside.

        `parsed` is the kernel's own word, so it counts only for text that cannot be read here.
        """
        with self._lock:
            if parsed or _is_readable(code):
                self._session.remember(code, files, finished)

    def forget(self) -> None:
        """The kernel has started anew."""
        self._session = _Session()  # without the lock, so that the event loop never waits

    def needed_by(self, code: str) -> NeededBlocks:
        """The blocks that made the names which this one uses, or that changed its surroundings."""
        with self._lock:
            blocks = self._session.needed_by(code)
        finished = [EarlierBlock(block.code, block.files) for block in blocks if block.finished]
        return NeededBlocks(finished, len(blocks) - len(finished))


def _is_readable(code: str) -> bool:
    try:
        parse_statements(code)
    except (Unreadable, RecursionError):
        return False
    return True


class _Session:
    def __init__(self) -> None:
        self.blocks: list[_Block] = []
        self.changed_surroundings: list[int] = []  # the places of the blocks that did
        self.characters = 0
        self.history = StatementHistory()
        self.meanings = Meanings()
        self.resolved: dict[int, Resolved] = {}
        self.doubt: str | None = None

    def usage_of(self, code: str) -> CodeUsage:
        try:
            reading = self._read(code)
        except Unreadable as problem:
            usage = CodeUsage(problem=str(problem), doubt=self.doubt)
            skim_python(code, usage)
            skim_shell(re.sub(r"(?m)^[ \t]*+[!%]+", "", code), usage)
            return usage
        return self._usage(reading)

    def remember(self, code: str, files: str | None, finished: bool) -> None:
        first = len(self.history.statements)
        self.characters += len(code)
        self.doubt = self.doubt or self._learn(code)
        numbers = range(first, len(self.history.statements))
        self.blocks.append(_Block(code, files, finished, numbers))

    def needed_by(self, code: str) -> list[_Block]:
        try:
            reading = self._read(code)
        except Unreadable:
            return self.blocks
        if self.doubt or reading.opens_session:
            return self.blocks
        search = SourceSearch(self.history, NameEffect.TOUCH)
        found = [source for name in reading.free_names() for source in search.sources_of_name(name)]
        places = [source.block for source in found] + self.changed_surroundings
        needed: set[int] = set()
        while places:
            place = places.pop()
            if place not in needed and self.blocks[place].finished:
                # It runs whole, so its other statements need their names too.
                statements = (self.history.statements[n] for n in self.blocks[place].numbers)
                places += [source.block for source in search.with_sources(statements)]
            needed.add(place)
        return [self.blocks[place] for place in sorted(needed)]

    def _learn(self, code: str) -> str | None:
        """Add the block to the history, or say why the session can no longer be followed."""
        if self.characters > _MOST_CHARACTERS:
            return _TOO_LONG
        try:
            reading = self._read(code)
        except Unreadable:
            return _UNSEEN
        if len(self.history.statements) + len(reading.statements) > _MOST_STATEMENTS:
            return _TOO_LONG
        imports = self._usage(reading).imports  # for aliases, and earlier blocks' functions
        if any(map(_SURROUNDINGS.search, [code, *imports])):
            self.changed_surroundings.append(len(self.blocks))
        for statement in reading.statements:
            self.history.add(statement)
        self.meanings = reading.meanings
        self.resolved |= reading.resolved
        return _UNSEEN if reading.opens_session else None

    def _read(self, code: str) -> _Reading:
        try:
            nodes = parse_statements(code)
            if len(nodes) > _MOST_STATEMENTS:
                raise Unreadable("it has too many statements")
            statements = number_statements(nodes, len(self.blocks), len(self.history.statements))
            reading = _Reading(code, nodes, statements, self.meanings.copy())
            changed: set[str] = set()
            for statement, node in zip(statements, nodes, strict=True):
                reading.resolved[statement.number], names = resolve(
                    statement, node, reading.meanings
                )
                changed |= names
            self._read_again(reading, changed)
        except RecursionError as error:
            raise Unreadable("it is nested too deeply") from error
        return reading

    def _read_again(self, reading: _Reading, changed: set[str]) -> None:
        """A function looks its names up when it is called, so their new meanings hold for it."""
        first = len(self.history.statements)
        nodes = dict(enumerate(reading.nodes, first))
        origins = {name: name for name in changed}  # the block's own name behind each change
        allowance = _MOST_READ_AGAIN
        while changed:
            stale = self._stale(reading, changed)
            for place in {statement.block for statement, _ in stale}:
                block = self.blocks[place] if place < len(self.blocks) else None
                # Finding what is stale has a cost too, so even a short block counts for some.
                allowance -= max(len(block.code if block else reading.code), first // 10, 100)
                if allowance < 0:
                    raise Unreadable("it changes the meaning of too much earlier code")
                if block and block.numbers[0] not in nodes:
                    nodes.update(zip(block.numbers, parse_statements(block.code), strict=True))
            changed = set()
            for statement, name in stale:
                number = statement.number
                reading.resolved[number], names = resolve(
                    statement, nodes[number], reading.meanings
                )
                if number < first:
                    reading.redefined.setdefault(number, origins[name])
                for other in names:
                    origins.setdefault(other, origins[name])
                changed |= names

    def _stale(self, reading: _Reading, changed: set[str]) -> list[tuple[Statement, str]]:
        """The statements whose deferred code now means something else, each with a name why."""
        stale = []
        for statement in (*self.history.statements, *reading.statements):
            if names := statement.names.deferred_reads & changed:
                before = reading.resolved.get(statement.number) or self.resolved[statement.number]
                given = reading.meanings.given_to(statement)
                for name in sorted(names):
                    if given.get(name) != before.given.get(name):
                        stale.append((statement, name))
                        break
        return stale

    def _usage(self, reading: _Reading) -> CodeUsage:
        usage = CodeUsage(doubt=self.doubt)
        for statement in reading.statements:
            own = reading.resolved[statement.number].usage
            usage.add_names(own)
            usage.hints |= own.hints
            usage.problem = usage.problem or own.problem
        self._carry(reading, usage)
        return usage

    def _carry(self, reading: _Reading, usage: CodeUsage) -> None:
        """Add what the earlier code uses that the block's names tie it to."""
        lines = reading.first_lines()
        search = SourceSearch(self.history, NameEffect.HAND)
        # The first name to lead to a statement is shown with its hints, so stand-ins come last.
        free = sorted(reading.free_names(), key=lambda n: (n in (STAR, RESULT), lines[n], n))
        ties = [(n, source.number, False) for n in free for source in search.sources_of_name(n)]
        ties += [(name, number, True) for number, name in reading.redefined.items()]
        marked = set(usage.hints)
        for name, number, redefined in ties:
            earlier = (reading.resolved.get(number) or self.resolved[number]).usage
            usage.add_names(earlier)
            if earlier.problem:  # with a command line of its own
                usage.runs_unseen_code()
            line = lines.get(name, 1)
            for kind in sorted({kind for _, kind in earlier.hints}):
                if (line, kind) not in marked:
                    marked.add((line, kind))
                    shown = one_line(name, 40)
                    hint = CarriedHint(line=line, kind=kind, name=shown, redefined=redefined)
                    usage.carried.append(hint)
