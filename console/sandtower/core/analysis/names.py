"""Which of a session's names one top-level statement reads, binds and changes."""

import ast
import builtins
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

STAR = "*"  # stands for whatever names a star import binds

# These write their object out. They are often given a path, and do not keep it.
_WRITING_METHOD = re.compile(r"to_\w+|save\w*|write\w*")
_READING_BUILTINS = frozenset(dir(builtins)) - {"next", "setattr", "delattr"} | {"display"}
# pandas looks up the names in the text that these methods are given.
_NAMES_IN_TEXT = {"query": re.compile(r"@\s*(\w+)"), "eval": re.compile(r"\w+")}

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class NameEffect(IntEnum):
    """What code may do to the object behind a name, from the least to the most."""

    NONE = 0
    TOUCH = 1  # calls its method or passes it on, as in `df.dropna(inplace=True)`
    HAND = 2  # hands it another object, as in `steps.append(clean)`
    STORE = 3  # as in `df["a"] = 1`


@dataclass
class Names:
    """The names of one statement. Deferred code is that of functions, which may run at any time."""

    reads: set[str] = field(default_factory=set)  # those whose value may come from outside
    binds: set[str] = field(default_factory=set)  # other than by an import
    imports: set[str] = field(default_factory=set)
    effects: dict[str, NameEffect] = field(default_factory=dict)
    deferred_reads: set[str] = field(default_factory=set)
    deferred_effects: dict[str, NameEffect] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)  # by `global`, at any depth

    @property
    def bound(self) -> set[str]:
        return self.binds | self.imports


def names_of(statement: ast.stmt) -> Names:
    scope = _Scope()
    scope.statement(statement, set())
    names = scope.names
    names.reads |= names.declared | scope.unscoped
    names.deferred_reads |= names.declared | scope.unscoped
    names.deferred_effects |= dict.fromkeys(names.declared, NameEffect.STORE)
    return names


def surely_bound(statement: ast.stmt) -> set[str]:
    """The names that have a new value whenever the statement has run to its end."""
    match statement:
        case ast.Assign(targets=targets):
            return _stored(targets)
        case ast.AnnAssign(target=target, value=value) if value:
            return _stored([target])
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {_imported(alias) for alias in aliases} - {STAR}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
    return set()


def _imported(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _stored(targets: Iterable[ast.expr | None]) -> set[str]:
    names = set()
    for target in targets:
        match target:
            case ast.Name(id=name):
                names.add(name)
            case ast.Tuple(elts=inner) | ast.List(elts=inner):
                names |= _stored(inner)
            case ast.Starred(value=value):
                names |= _stored([value])
    return names


def _merge(into: dict[str, NameEffect], effects: dict[str, NameEffect], local: set[str]) -> None:
    for name, effect in effects.items():
        if name not in local:
            into[name] = max(effect, into.get(name, NameEffect.NONE))


def _effect_on_receiver(call: ast.Call, method: str) -> NameEffect:
    given = (node for argument in (*call.args, *call.keywords) for node in ast.walk(argument))
    if _WRITING_METHOD.fullmatch(method):
        return NameEffect.TOUCH
    return (
        NameEffect.HAND if any(isinstance(node, ast.Name) for node in given) else NameEffect.TOUCH
    )


class _Scope:
    """Gathers the names of one scope. `sure` holds those that the code has just bound itself."""

    def __init__(self, is_class: bool = False) -> None:
        self.names = Names()
        self.is_class = is_class
        self.unscoped: set[str] = set()  # read from the session, whatever functions lie around

    def body(self, statements: list[ast.stmt], sure: set[str]) -> None:
        sure = set(sure)
        for statement in statements:
            self.statement(statement, sure)
            if not self.is_class:  # The code nested in a class does not see the class's names.
                sure |= surely_bound(statement)

    def statement(self, node: ast.stmt, sure: set[str]) -> None:
        match node:
            case ast.For() | ast.AsyncFor():
                targets = _stored([node.target])
                self.visit(node.target, sure)
                self.body(node.body, self._with(sure, targets))
                self.body(node.orelse, sure)
                # To change each item is to change what holds them.
                effects = (self.names.effects.get(name, NameEffect.NONE) for name in targets)
                self.visit(node.iter, sure, max(effects, default=NameEffect.NONE))
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    self.visit(item, sure)
                    sure = self._with(sure, _stored([item.optional_vars]))
                self.body(node.body, sure)
            case _:
                self.visit(node, sure)

    def visit(self, start: ast.AST, sure: set[str], effect: NameEffect = NameEffect.NONE) -> None:
        waiting = [(start, effect)]  # not by recursion, since a long sum is a deep tree
        while waiting:
            node, effect = waiting.pop()
            waiting += self._step(node, sure, effect)

    def _with(self, sure: set[str], more: set[str]) -> set[str]:
        return sure if self.is_class else sure | more

    def _step(
        self, node: ast.AST, sure: set[str], effect: NameEffect
    ) -> list[tuple[ast.AST, NameEffect]]:
        """Note what the node itself does, and return its parts with the effect on each."""
        names = self.names
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                self._read({name}, sure)
                if effect:
                    _merge(names.effects, {name: effect}, set())
                return []
            case ast.Attribute() | ast.Subscript():
                on_owner = effect if isinstance(node.ctx, ast.Load) else NameEffect.STORE
                index = [(node.slice, NameEffect.NONE)] if isinstance(node, ast.Subscript) else []
                return [(node.value, on_owner), *index]
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return [(item, effect) for item in items]
            case ast.Call():
                return self._call(node, sure, effect)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                return self._definition(node, sure)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._comprehension(node, sure)
                return [(node.generators[0].iter, NameEffect.NONE)]
            case ast.AugAssign(target=ast.Name(id=name)):
                self._read({name}, sure)
                names.effects[name] = NameEffect.STORE
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                names.imports.update(map(_imported, aliases))
            case ast.Global(names=declared):
                names.declared.update(declared)
            case ast.ExceptHandler(name=str(name)):
                names.binds.add(name)
                sure = self._with(sure, {name})
            case ast.AnnAssign(target=ast.Name(), value=None, simple=0):
                return [(node.annotation, NameEffect.NONE)]  # `(x): int` does not make x local
            case (
                ast.Name(id=name)
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                names.binds.add(name)
        for _, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                self.body(value, sure)
        return _parts(node)

    def _read(self, names: set[str], sure: set[str]) -> None:
        self.names.reads |= names - sure

    def _call(
        self, call: ast.Call, sure: set[str], effect: NameEffect
    ) -> list[tuple[ast.AST, NameEffect]]:
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        parts: list[tuple[ast.AST, NameEffect]] = [(call.func, NameEffect.NONE)]
        on_given = NameEffect.TOUCH
        match call.func:
            case ast.Attribute(attr=method):
                parts = [(call.func, max(effect, _effect_on_receiver(call, method)))]
                if pattern := _NAMES_IN_TEXT.get(method):
                    for text in evaluated_texts(call):
                        self._read(set(pattern.findall(text)), sure)
            case ast.Name(id="setattr") if given:
                parts.append((given.pop(0), NameEffect.STORE))
            case ast.Name(id=name) if name in _READING_BUILTINS:
                on_given = NameEffect.NONE
        return parts + [(argument, on_given) for argument in given]

    def _definition(
        self, node: _Function | ast.ClassDef, sure: set[str]
    ) -> list[tuple[ast.AST, NameEffect]]:
        inner = _Scope(is_class=isinstance(node, ast.ClassDef))
        if isinstance(node, ast.Lambda):
            inner.visit(node.body, set())
        else:
            inner.body(node.body, set())
            self.names.binds.add(node.name)
        if isinstance(node, ast.ClassDef):
            self.unscoped |= inner.names.reads & inner.names.bound
            self._take(inner, set(), sure, deferred=False)
        else:
            spec = node.args
            parameters = [*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg]
            local = inner.names.bound | {parameter.arg for parameter in parameters if parameter}
            self._take(inner, local, sure, deferred=True)
        return [(part, effect) for part, effect in _parts(node) if part is not node.body]

    def _comprehension(self, node: _Comprehension, sure: set[str]) -> None:
        inner, first = _Scope(), node.generators[0]
        for part in (first.target, *first.ifs, *ast.iter_child_nodes(node)):
            if part is not first:
                inner.visit(part, set())
        local = _stored(generator.target for generator in node.generators)
        self._take(inner, local, sure, deferred=False)
        self.names.binds |= inner.names.binds - local  # by `:=`
        if isinstance(node, ast.GeneratorExp):
            self.names.deferred_reads |= inner.names.reads - local

    def _take(self, inner: "_Scope", local: set[str], sure: set[str], deferred: bool) -> None:
        """Add what a nested scope does to names that are not its own."""
        ours, theirs = self.names, inner.names
        self._read(theirs.reads - local, sure)
        ours.deferred_reads |= theirs.deferred_reads - local
        if deferred:
            ours.deferred_reads |= theirs.reads - local
        _merge(ours.deferred_effects if deferred else ours.effects, theirs.effects, local)
        _merge(ours.deferred_effects, theirs.deferred_effects, local)
        ours.declared |= theirs.declared
        self.unscoped |= inner.unscoped


def _parts(node: ast.AST) -> list[tuple[ast.AST, NameEffect]]:
    children = ast.iter_child_nodes(node)
    return [(child, NameEffect.NONE) for child in children if not isinstance(child, ast.stmt)]


def evaluated_texts(call: ast.Call) -> list[str]:
    """The literal texts in a call of pandas' `query` or `eval`."""
    if getattr(call.func, "attr", None) not in _NAMES_IN_TEXT:
        return []
    nodes = (node for argument in (*call.args, *call.keywords) for node in ast.walk(argument))
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
