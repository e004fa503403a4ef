"""Parses a kernel's block, in which `!` lines, magics and `name?` may stand among the Python."""

import ast
import re

from sandtower.core.analysis import magics
from sandtower.core.analysis.names import names_of
from sandtower.core.analysis.python import parse_python
from sandtower.core.analysis.usage import Unreadable
from sandtower.core.text import has_hidden

_CELL_MAGIC = re.compile(r"((?:[ \t]*\n)*+)%%(?!\w+\?)([^\n]*)\n?")
_SPECIAL_LINE = re.compile(
    r"^(?P<indent>[ \t]*+)(?:"
    r"(?:\?\??%{0,2}[\w.]++|%{0,2}[\w.]++\?\??)[ \t]*+"
    r"|(?P<target>\w++(?: *+, *+\w++)*+ *+= *+)?(?P<escaped>[!%].*)"
    r")$",
    re.MULTILINE,
)
# Enough of Python's tokens to tell where a statement ends.
_TOKEN = re.compile(
    r"""(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<end>\n)|\#[^\n]*|\\\n"""
    r"""|(?P<long>'''|\"\"\")(?:\\.|(?!(?P=long)).)*+(?:(?P=long)|\Z)"""
    r"""|(?P<short>['"])(?:\\.|(?!(?P=short))[^\n])*+(?P=short)?""",
    re.DOTALL,
)
# IPython ends a line at each of these, and Python does not.
_ODD_LINE_END = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_ENDS_IN_QUESTION = re.compile(r"\?[ \t]*$", re.MULTILINE)
_DEEPEST = 4
_MOST_SPECIAL_LINES = 1_000


def parse_cell(code: str, depth: int = 0) -> list[ast.stmt]:
    """The block's statements, with Python that uses the same things in place of IPython's syntax.

    The kernel runs plain Python as it is, and gives only other text to IPython to transform.
    """
    try:
        return parse_python(code).body
    except Unreadable:
        if not _SPECIAL_LINE.search(code):
            raise
    if depth > _DEEPEST:
        raise Unreadable("it is nested too deeply")
    if _ODD_LINE_END.search(code):
        raise Unreadable("it has hidden characters beside IPython's syntax")

    def parse_inner(inner: str) -> list[ast.stmt]:
        return parse_cell(inner, depth + 1)

    if cell := _CELL_MAGIC.match(code):
        line = cell[1].count("\n") + 1
        _check_line(cell[2], line)
        statements = magics.cell_magic(cell[2].rstrip(), code[cell.end() :], parse_inner)
        return [ast.increment_lineno(statement, line - 1) for statement in statements]
    text, special = _set_aside(code)
    if len(special) > _MOST_SPECIAL_LINES:
        raise Unreadable("it has too many magics and commands")
    tree = parse_python(text)
    for body in _bodies(tree):
        for place, statement in enumerate(body):
            if found := special.pop(statement.lineno, None):
                body[place] = _translate(found, statement, parse_inner)
    if special:
        raise Unreadable(f"IPython's syntax stands inside a statement, line {min(special)}")
    return tree.body


def _set_aside(code: str) -> tuple[str, dict[int, re.Match[str]]]:
    """The code with a plain statement in place of each special line, and those lines by number."""
    pieces, special, at, line = [], {}, 0, 1
    has_question = _ENDS_IN_QUESTION.search(code)
    while at < len(code):
        if found := _SPECIAL_LINE.match(code, at):
            _check_line(found[0], line)
            # IPython looks for a closing `?` first, and reads on past an open bracket to find one.
            if has_question and found["escaped"] and not _stands_alone(found["escaped"]):
                raise Unreadable(f"IPython may take line {line} for a call for help")
            special[line] = found
            pieces.append(f"{found['indent']}{found['target'] or ''}None\n")
            end = found.end() + 1
        else:
            end = _end_of_statement(code, at)
            pieces.append(code[at:end])
        line += code.count("\n", at, end)
        at = end
    return "".join(pieces), special


def _check_line(text: str, line: int) -> None:
    if has_hidden(text):
        raise Unreadable(f"a magic or a command has hidden characters, line {line}")
    if text.endswith("\\"):
        raise Unreadable(f"a magic or a command ends in a backslash, line {line}")


def _end_of_statement(code: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(code, start):
        if token["end"] and not depth:
            return token.end()
        depth = max(depth + bool(token["open"]) - bool(token["close"]), 0)
    return len(code)


def _stands_alone(text: str) -> bool:
    """Whether Python's tokenizer would end a statement with this line, and not at a `?`."""
    for token in _TOKEN.finditer(text):
        if token["short"] and not token[0][1:].endswith(token["short"]):
            return False  # Versions of Python differ on what follows an open quote.
    closed = _end_of_statement(f"{text}\n\n", 0) == len(text) + 1
    return closed and not text.rstrip().endswith("?")


def _bodies(tree: ast.Module) -> list[list[ast.stmt]]:
    values = (value for node in ast.walk(tree) for _, value in ast.iter_fields(node))
    return [v for v in values if isinstance(v, list) and v and isinstance(v[0], ast.stmt)]


def _translate(found: re.Match[str], stand_in: ast.stmt, parse: magics.Parse) -> ast.stmt:
    escaped = (found["escaped"] or "").rstrip()
    try:
        if escaped.startswith("!"):
            doubled = escaped.startswith("!!") and not found["target"]
            body = magics.shell_line(escaped[2 if doubled else 1 :])
        else:
            body = magics.line_magic(escaped[1:], parse) if escaped else []
    except Unreadable as problem:
        reason = re.sub(r", line \d+$", "", str(problem))
        raise Unreadable(f"{reason}, line {stand_in.lineno}") from problem
    if found["indent"] and (bound := names_of(magics.as_one(body)).bound):
        # What a magic binds does not become local to a function around it.
        body.insert(0, ast.Global(sorted(bound)))
    whole = magics.as_one([*body, stand_in])
    for node in ast.walk(whole):
        ast.copy_location(node, stand_in)
    return whole
