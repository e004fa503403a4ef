"""One top-level statement of a shared session: its names, and what it uses by their meanings."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sandtower.core.analysis.block import LONGEST_BLOCK, read_embedded
from sandtower.core.analysis.ipython_syntax import parse_cell
from sandtower.core.analysis.names import STAR, Names, evaluated_texts, names_of, surely_bound
from sandtower.core.analysis.python import MOST_MEANINGS, PythonReader
from sandtower.core.analysis.usage import CodeUsage, Unreadable

# Statements are numbered through the session. These come before and after all of them.
START, END = -1, 1 << 62

RESULT = "_"
RESULT_NAMES = re.compile(r"_{1,3}|_\d+|Out|_oh")  # where IPython keeps last expressions
# Ways to read or bind the session's names without spelling them.
_OPENERS = re.compile(
    r"(exec|eval|globals|locals|builtins|__main__|runpy|sys\.modules"
    r"|IPython\.(?!display|core$|core\.display|__version__|version_info)\w+)(\.|$)"
)
_OPENING_NAMES = frozenset({"get_ipython", "__builtins__", "__builtin__"})
_OPENING_ATTRIBUTES = _OPENING_NAMES | {"__globals__", "f_globals", "f_locals", "f_builtins", "_ip"}
_OPENING_TEXT = re.compile(
    rf"\b(?:{'|'.join(sorted(_OPENING_ATTRIBUTES))})\b|\b(?:exec|eval|globals|locals|vars)\s*\("
)


@dataclass(frozen=True)
class Statement:
    """A top-level statement, without its syntax tree, which would be too large to keep."""

    number: int
    block: int
    names: Names
    # For each name that it reads, the first statement that its value can have come from.
    since: dict[str, int]


@dataclass(frozen=True)
class Resolved:
    """What a statement uses, if its names have the meanings in `given`."""

    given: dict[str, frozenset[str]]
    usage: CodeUsage
    opens_session: bool  # whether it may bind any name to anything


@dataclass
class Meanings:
    """The dotted names that each name may stand for, each with the last statement to say so."""

    known: dict[str, dict[str, int]] = field(default_factory=dict)

    def copy(self) -> "Meanings":
        return Meanings(dict(self.known))

    def given_to(self, statement: Statement) -> dict[str, frozenset[str]]:
        given = {}
        for name, since in statement.since.items():
            known = self.known.get(name, {})
            if RESULT_NAMES.fullmatch(name):
                known = self.known.get(RESULT, {}) | known
            if meanings := frozenset(dotted for dotted, at in known.items() if at >= since):
                given[name] = meanings
        return given

    def add(self, name: str, meanings: set[str], at: int) -> None:
        known = dict(self.known.get(name, {}))  # Copies share the old one.
        for dotted in sorted(meanings):
            known[dotted] = max(at, known.get(dotted, at))
        # One over the limit is enough for the code that reads the name to be refused.
        latest = sorted(known.items(), key=lambda item: item[1])[-MOST_MEANINGS - 1 :]
        self.known[name] = dict(latest)


def parse_statements(code: str) -> list[ast.stmt]:
    """Each import stands alone, so that one name of `import json, os` does not bring the other."""
    if len(code) > LONGEST_BLOCK:
        raise Unreadable("it is too long")
    return [part for node in parse_cell(code) for part in _split_import(node)]


def _split_import(node: ast.stmt) -> Iterator[ast.stmt]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield ast.copy_location(ast.Import([alias]), node)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
    else:
        yield node


def number_statements(nodes: list[ast.stmt], block: int, first: int) -> list[Statement]:
    statements = []
    sure: dict[str, int] = {}
    for number, node in enumerate(nodes, first):
        names = names_of(node)
        if node is nodes[-1] and isinstance(node, ast.Expr | ast.If):  # A magic is an `if` here.
            names.binds.add(RESULT)
        since = dict.fromkeys(names.deferred_reads, number)
        since |= {name: sure.get(name, START) for name in names.reads}
        if any(RESULT_NAMES.fullmatch(name) for name in since.keys() - {RESULT}):
            since[RESULT] = START
        if any(map(RESULT_NAMES.fullmatch, names.deferred_reads)):
            names.deferred_reads.add(RESULT)
        if since:
            since[STAR] = min(since.values())
        if names.deferred_reads:
            names.deferred_reads.add(STAR)
        statements.append(Statement(number, block, names, since))
        sure |= dict.fromkeys(surely_bound(node), number)
    return statements


def resolve(statement: Statement, node: ast.stmt, meanings: Meanings) -> tuple[Resolved, set[str]]:
    """Read the statement, and add to `meanings`. Also returns the names that it added to."""
    given, usage = meanings.given_to(statement), CodeUsage()
    reader = PythonReader(usage)
    reader.aliases.update({name: set(dotted) for name, dotted in given.items()})
    reader.starred = reader.aliases.pop(STAR, set())
    if len(reader.starred) > MOST_MEANINGS:
        raise Unreadable("the session imports * from too many modules")
    nodes = list(ast.walk(node))
    reader.read(nodes)
    usage.imports.update(name for names in reader.names.values() for name in names if "." in name)
    read_embedded(usage, max(getattr(part, "end_lineno", 1) for part in nodes))
    usage.embedded.clear()
    opens_session = _opens_session(nodes, reader.names)
    if opens_session:
        usage.runs_unseen_code()
    learned = {**reader.aliases, STAR: reader.starred}
    if isinstance(node, ast.Expr):
        learned[RESULT] = reader.names.get(node.value, set())
    declared = statement.names.declared
    changed = {name for name in statement.names.bound | declared if learned.get(name)}
    for name in changed:
        meanings.add(name, learned[name], END if name in declared else statement.number)
    return Resolved(given, usage, opens_session), changed


def _opens_session(nodes: list[ast.AST], names: dict[ast.AST, set[str]]) -> bool:
    searched: set[ast.AST] = set()  # `"df" in globals()` only looks
    for node in nodes:  # parents come first
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[place]):
                searched.add(
                    place.func if isinstance(place, ast.Call) and not place.args else place
                )
            case ast.Name(id=name) if name in _OPENING_NAMES:
                return True
            case ast.Attribute(attr=name) if name in _OPENING_ATTRIBUTES:
                return True
            case ast.Call() if any(map(_OPENING_TEXT.search, evaluated_texts(node))):
                return True
            case ast.Call(func=callee, args=[]) if "vars" in names.get(callee, ()):
                if callee not in searched:
                    return True
        if node not in searched:
            for name in names.get(node, ()):
                if _OPENERS.match(name) or name.rpartition(".")[2] in _OPENING_NAMES:
                    return True
    return False
