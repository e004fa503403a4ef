"""What a Python block uses, read from its syntax tree."""

import ast
import re
import shlex
import warnings
from collections import defaultdict

from sandtower.core.analysis.usage import CodeUsage, HintKind, Unreadable

# Each pattern also covers the names below the one that it matches.
_PATTERNS: dict[HintKind, str] = {
    "delete": r"os\.(remove|unlink|rmdir|removedirs|f?truncate)|shutil\.rmtree|send2trash",
    "spawn": r"os\.(system|popen|fork\w*|exec[lv]\w*|spawn\w+|posix_spawnp?)|subprocess|pty|pexpect"
    r"|multiprocessing|concurrent\.futures\.ProcessPoolExecutor|asyncio\.create_subprocess_\w+",
    "network": r"socket|socketserver|ssl|requests|httpx|aiohttp|urllib3|urllib\.request|pycurl"
    r"|http\.(client|server)|(ftp|smtp|imap|pop|telnet)lib|xmlrpc|websockets?|paramiko|boto3|pip"
    r"|asyncio\.(open_connection|start_server)",
    "decode": r"exec|eval|compile|(marshal|pickle|dill)\.loads|types\.FunctionType",
}
_HINTED = {kind: re.compile(rf"({pattern})(\.|$)") for kind, pattern in _PATTERNS.items()}
_DELETING_METHODS = frozenset({"unlink", "rmdir", "rmtree"})
_IMPORTERS = frozenset({"__import__", "importlib.import_module", "importlib.__import__"})
# Ways to reach a module that the code does not name.
_INDIRECT = re.compile(
    r"(exec|eval|compile|globals|locals|vars|breakpoint|__builtins__|__loader__|__spec__|__import__"
    r"|importlib(?!\.metadata|\.resources|$)|runpy|sys\.modules)(\.|$)"
)
_INDIRECT_ATTRIBUTES = frozenset(
    {"__builtins__", "__globals__", "__subclasses__", "__import__", "__loader__", "__self__"}
    | {"__getattribute__", "f_builtins", "f_globals"}
)
_RUNNERS = re.compile(
    r"os\.(system|popen)|subprocess\.(run|call|check_call|check_output|Popen|get(status)?output)"
)
_OTHER_RUNNERS = re.compile(r"os\.(exec[lv]|spawn|posix_spawn)|pty\.|pexpect\.|asyncio\.create_sub")
_CODING = re.compile(r"(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*(?!utf-?8\b|ascii\b)[-\w.]", re.I)
_URL = re.compile(r"(https?|ftp|s3|gs)://")
MOST_MEANINGS = 8
_LONGEST_NAME = 200


def read_python(code: str, usage: CodeUsage) -> None:
    try:
        PythonReader(usage).read(list(ast.walk(parse_python(code))))
    except Unreadable:
        skim_python(code, usage)
        raise


def skim_python(code: str, usage: CodeUsage) -> None:
    """Hints by name alone, for code that has no syntax tree."""
    for number, line in enumerate(code.split("\n"), 1):
        for name in set(re.findall(r"[\w.]+", line)):
            usage.hints.update((number, kind) for kind in _kinds(name))


def parse_python(code: str) -> ast.Module:
    if _CODING.match(code):
        # The interpreter would decode the file first, and so run other text than is shown.
        raise Unreadable("it declares another encoding than UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except SyntaxError as error:
        raise Unreadable(f"{error.msg}, line {error.lineno or 1}") from error
    except (RecursionError, MemoryError) as error:
        raise Unreadable("it is nested too deeply") from error
    except ValueError as error:
        raise Unreadable("it is not valid text") from error


def _kinds(name: str) -> list[HintKind]:
    return [kind for kind, pattern in _HINTED.items() if pattern.match(name)]


def _text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


class PythonReader:
    """Follows imports and aliases through a syntax tree, and notes what it uses."""

    def __init__(self, usage: CodeUsage) -> None:
        self.usage = usage
        self.aliases: defaultdict[str, set[str]] = defaultdict(set)
        self.starred: set[str] = set()
        self.names: dict[ast.AST, set[str]] = {}  # the dotted names that a node may stand for
        self.understood: set[ast.AST] = set()  # callees whose literal arguments were read

    def read(self, nodes: list[ast.AST]) -> None:
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node)
        self._resolve(nodes)
        for node in nodes:
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                self.aliases[target.id] |= self.names.get(node.value, set())
        self._resolve(nodes)
        for node in nodes:  # parents come first, so a call is seen before its callee
            if isinstance(node, ast.Call):
                self._call(node)
            if isinstance(node, ast.Name | ast.Attribute | ast.Call):
                self._use(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name
                bound = name if alias.asname else name.partition(".")[0]
                self.aliases[alias.asname or bound].add(bound)
                self.usage.imports.add(bound)
            elif node.level or not node.module:
                self.usage.more_imports = True
                continue
            elif alias.name == "*":
                name = node.module
                self.starred.add(name)
                if len(self.starred) > MOST_MEANINGS:
                    raise Unreadable("it imports * from too many modules")
            else:
                name = f"{node.module}.{alias.name}"
                self.aliases[alias.asname or alias.name].add(name)
            if len(name) > _LONGEST_NAME:  # It would be copied for each use.
                raise Unreadable("it imports a name that is too long")
            self.usage.imports.add(name)

    def _resolve(self, nodes: list[ast.AST]) -> None:
        for node in reversed(nodes):
            meanings = self._meanings(node)
            if len(meanings) > MOST_MEANINGS:
                raise Unreadable("one name stands for too many modules")
            if meanings:
                self.names[node] = {
                    name.removeprefix("builtins.")[:_LONGEST_NAME] for name in meanings
                }

    def _meanings(self, node: ast.AST) -> set[str]:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                if _INDIRECT.match(name) or name == "getattr":
                    return {name, *self.aliases.get(name, ())}
                starred = (f"{module}.{name}" for module in self.starred)
                return self.aliases.get(name) or {name for name in starred if _kinds(name)}
            case ast.Attribute(value=owner, attr=attribute):
                return {f"{name}.{attribute}" for name in self.names.get(owner, ())}
            case ast.Call(func=callee, args=[first, *rest]):
                called = self.names.get(callee, set())
                if called & _IMPORTERS and (module := _text(first)):
                    return {module, module.partition(".")[0]}
                if "getattr" in called and rest and (chosen := _text(rest[0])):
                    return {f"{name}.{chosen}" for name in self.names.get(first, ())}
        return set()

    def _call(self, call: ast.Call) -> None:
        first = call.args[0] if call.args else None
        called = self.names.get(call.func, set())
        if _URL.match(_text(first) or "") and getattr(call.func, "attr", "").startswith("read_"):
            self.usage.hints.add((call.lineno, "network"))
        if called & _IMPORTERS and (module := _text(first)) and not module.startswith("."):
            self.usage.imports |= self.names[call]
            self.understood.add(call.func)
        elif "getattr" in called:
            chosen = _text(call.args[1]) if len(call.args) > 1 else None
            if chosen is None or chosen in _INDIRECT_ATTRIBUTES:
                self.usage.runs_unseen_code()
            self.understood.add(call.func)
        elif any(map(_RUNNERS.fullmatch, called)) and (command := _command(call)):
            self.usage.embedded.append(("sh", command, call.lineno))
            self.understood.add(call.func)

    def _use(self, node: ast.Name | ast.Attribute | ast.Call) -> None:
        if isinstance(node, ast.Attribute):
            if node.attr in _DELETING_METHODS:
                self.usage.hints.add((node.end_lineno or node.lineno, "delete"))
            if node.attr in _INDIRECT_ATTRIBUTES and node not in self.understood:
                self.usage.runs_unseen_code()
        for name in self.names.get(node, ()):
            self.usage.hints.update((node.lineno, kind) for kind in _kinds(name))
            if "." in name and name.partition(".")[0] in self.usage.imports:
                self.usage.imports.add(name)
            if node in self.understood:
                continue
            if _INDIRECT.match(name) or name == "getattr":
                self.usage.runs_unseen_code()
            elif _RUNNERS.fullmatch(name) or _OTHER_RUNNERS.match(name):
                self.usage.more_commands = True


def _command(call: ast.Call) -> str | None:
    """The command line that a call starts, with a variable for each word that is computed."""
    if any(keyword.arg in (None, "executable", "env") for keyword in call.keywords):
        return None
    match call.args:
        case [ast.List(elts=words) | ast.Tuple(elts=words)]:
            texts = [_text(word) for word in words]
            if any(keyword.arg == "shell" for keyword in call.keywords):
                return texts[0] if texts else None
            return " ".join('"$x"' if text is None else shlex.quote(text) for text in texts)
        case [line]:
            return _text(line)
    return None
