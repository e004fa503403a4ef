"""What IPython's magics and `!` lines use, each put as Python that uses the same."""

import ast
import contextlib
import re
import shlex
import string
from collections.abc import Callable

from sandtower.core.analysis.python import parse_python
from sandtower.core.analysis.usage import Unreadable

Parse = Callable[[str], list[ast.stmt]]

# The command line that each of these runs. Its arguments take the place of %l.
_COMMANDS = {
    **{name: f"{name} %l" for name in ("cat", "cp", "mkdir", "mv", "pip", "rm", "rmdir")},
    **dict.fromkeys(("ls", "ll"), "ls %l"),
    **dict.fromkeys(("ldir", "lf", "lk", "lx"), "ls %l | grep x"),
    **dict.fromkeys(("sx", "system"), "%l"),
}
_WORD = r"""(?:'\w*'|"\w*"|\w+)"""
# The arguments with which each of these does nothing that a rule speaks of.
_HARMLESS = {
    **dict.fromkeys(("cd", "pushd", "popd", "dirs", "pwd", "who", "whos", "who_ls"), r".*"),
    **dict.fromkeys(("lsmagic", "precision", "reset", "xdel", "xmode"), r".*"),
    **dict.fromkeys(("pdef", "pdoc", "pinfo", "pinfo2", "psource"), r"[\w.]*"),
    "matplotlib": r"[\w-]*",
    # IPython runs this one's argument as Python.
    "config": rf"InlineBackend\.\w+ *= *(?:{_WORD}|\[{_WORD}(?:, *{_WORD})*\])",
}
# The options that each of these may have before the Python that it runs.
_TIMERS = {
    "time": re.compile(""),
    "timeit": re.compile(r"(?:(?:-[nrp] *\d+|-[tcqo])(?: +|$))*"),
    "prun": re.compile(r"(?:(?:-[ls] +[\w.]+|-[qr])(?: +|$))*"),
}
_SHELL_CELL = re.compile(r"(?:script +)?(?:ba)?sh")
_CAPTURE = re.compile(r"capture(?: +--no-(?:stderr|stdout|display))*(?: +([A-Za-z_]\w*))?")
_DOLLAR = re.compile(r"\$([\w.]+)")
_STRING_PREFIX = re.compile(r"""[fFtT][rR]?['"]""")


def shell_line(command: str) -> list[ast.stmt]:
    """IPython fills in `{expr}` and `$name` first. If that fails, it runs the text as it is."""
    if values := _values_in(command):
        return [_run_script(command), _run(values)]
    with contextlib.suppress(ValueError, LookupError, AttributeError):
        if (halved := command.format()) != command:  # It had doubled braces.
            return [_run_script(command), _run_script(halved)]
    return [_run_script(command)]


def line_magic(text: str, parse: Parse) -> list[ast.stmt]:
    name, _, arguments = text.partition(" ")
    arguments = arguments.strip()
    if name in _TIMERS:
        return parse(_timed_code(name, arguments))
    if name in _COMMANDS:
        # These fill in their arguments twice, so a variable's text may itself be run as Python.
        if _values_in(arguments) or "{{" in arguments or "}}" in arguments:
            raise Unreadable(f"the arguments of %{name} are computed")
        return [_run_script(_COMMANDS[name].replace("%l", arguments))]
    if name in ("env", "set_env"):
        return [*parse("__import__('os').environ"), *_evaluate(arguments)]
    if name in _HARMLESS and re.fullmatch(_HARMLESS[name], arguments):
        return _evaluate(arguments)
    raise Unreadable(f"there is no telling what this %{name[:40]} does")


def cell_magic(text: str, body: str, parse: Parse) -> list[ast.stmt]:
    """`text` is the first line, without its `%%`."""
    name, _, arguments = text.partition(" ")
    body = "\n" + body  # so that its lines keep their numbers
    if _SHELL_CELL.fullmatch(text):
        script = _run_script(body)
        script.end_lineno = body.rstrip("\n").count("\n") + 1
        return [script]
    if name in ("writefile", "file"):
        return _evaluate(arguments)
    if capture := _CAPTURE.fullmatch(text):
        return [*(parse(f"{capture[1]} = None") if capture[1] else []), *parse(body)]
    if name in _TIMERS:
        first = parse(_timed_code(name, arguments.strip()))
        if name == "timeit":  # It runs the code in a function, so the session's names stay.
            return [as_one([*first, *parse(body)])]
        if not first:
            return parse(body)
    raise Unreadable(f"there is no telling what this %%{name[:40]} does")


def as_one(statements: list[ast.stmt]) -> ast.stmt:
    """One statement that holds these, and after which no name is sure to be bound."""
    return _located(ast.If(ast.Constant(True), statements, []))


def _located(statement: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(statement)


def _run_script(script: str) -> ast.stmt:
    return _run(ast.Constant(script))


def _run(command: ast.expr) -> ast.stmt:
    module = ast.Call(ast.Name("__import__", ast.Load()), [ast.Constant("subprocess")], [])
    return _located(ast.Expr(ast.Call(ast.Attribute(module, "run", ast.Load()), [command], [])))


def _evaluate(arguments: str) -> list[ast.stmt]:
    values = _values_in(arguments)
    return [_located(ast.Expr(values))] if values else []


def _values_in(text: str) -> ast.expr | None:
    """The expressions that IPython may evaluate and put into the text."""
    sources = []
    with contextlib.suppress(ValueError):  # It has evaluated those before a stray brace.
        for literal, field, spec, _ in string.Formatter().parse(text):
            sources += _DOLLAR.findall(literal)
            if field is not None:
                sources.append(f"{field}:{spec}" if spec else field)
    values: list[ast.expr] = []
    for source in dict.fromkeys(sources):
        try:
            statements = parse_python(source.strip()).body
        except Unreadable:
            if _STRING_PREFIX.search(source):  # The kernel's Python may be newer, and parse it.
                raise
            continue
        values += [statement.value for statement in statements if isinstance(statement, ast.Expr)]
    # As an f-string, since even a constant makes a command other than it is written.
    return ast.JoinedStr([ast.FormattedValue(v, -1, None) for v in values]) if values else None


def _timed_code(name: str, arguments: str) -> str:
    options = _TIMERS[name].match(arguments)
    code = arguments[options.end() if options else 0 :]
    if name != "timeit":
        code = _split_and_joined(code)
    if code.startswith("-") or " --" in code:
        raise Unreadable(f"there is no telling what these options of %{name} do")
    return code


def _split_and_joined(code: str) -> str:
    """IPython splits the code into words and joins them again, which can move its quotes."""
    lexer = shlex.shlex(code, posix=False)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        words.extend(lexer)
    except ValueError:
        words.append(lexer.token)
    return " ".join(words)
