"""Syntax colours. They never change, drop or move a character."""

from functools import cache
from typing import Any

Token = tuple[str, str]  # text and ink

_LONGEST = 20_000  # colouring more than this would hold up a keystroke
_LEXERS = {
    **dict.fromkeys(("python", "python3", "py"), "python"),
    **dict.fromkeys(("sh", "bash", "shell"), "bash"),
    **{name: name for name in ("json", "toml", "yaml", "sql")},
}
_INKS = (
    ("Token.Comment", "comment"),
    ("Token.Keyword", "keyword"),
    ("Token.Operator.Word", "keyword"),
    ("Token.Literal.String", "string"),
    ("Token.Literal.Number", "number"),
    ("Token.Name.Builtin", "name"),
    ("Token.Name.Function", "name"),
    ("Token.Name.Class", "name"),
    ("Token.Name.Tag", "name"),
    ("Token.Name.Variable", "name"),
)


def highlight(text: str, language: str) -> list[list[Token]] | None:
    """The tokens of each line, or None if the text is to stay plain."""
    if len(text) > _LONGEST or language not in _LEXERS:
        return None
    lines: list[list[Token]] = [[]]
    # `get_tokens` would strip a BOM and turn a carriage return into a line break.
    for _, kind, value in _lexer(_LEXERS[language]).get_tokens_unprocessed(text + "\n"):
        for n, part in enumerate(value.split("\n")):
            if n:
                lines.append([])
            if part:
                lines[-1].append((part, _ink(kind)))
    intact = "\n".join("".join(part for part, _ in line) for line in lines) == text + "\n"
    return lines if intact else None


@cache
def _lexer(name: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(name)


@cache
def _ink(kind: object) -> str:
    return next((ink for prefix, ink in _INKS if str(kind).startswith(prefix)), "")
