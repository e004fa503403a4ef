"""HTML in which a string is text unless it is marked as markup."""

import html
from collections.abc import Iterable, Iterator
from typing import Literal

import pygments
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from sandtower.core.fences import language_of
from sandtower.core.passages import Passage, split_text
from sandtower.core.spec import Language
from sandtower.core.text import visible
from sandtower.reports.tables import readable

_VOID = frozenset({"hr", "img", "meta"})
_LONGEST_HIGHLIGHTED = 50_000


class Markup(str):
    """HTML that is already safe, so `tag` does not escape it."""

    __slots__ = ()


def tag(name: str, /, *children: str | Iterable[str], **attributes: str | float) -> Markup:
    """An element. In an attribute's name a trailing underscore goes, and any other is a hyphen."""
    start = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
    )
    if name in _VOID:
        return Markup(f"<{start}>")
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, Markup) else _escape(part) for part in parts)
    return Markup(f"<{start}>{inner}</{name}>")


def code(text: str, language: Language | Literal["diff"] | None) -> Markup:
    text = visible(text.rstrip("\n"))
    if language and len(text) <= _LONGEST_HIGHLIGHTED:
        lexer = get_lexer_by_name(language, stripnl=False)
        text = Markup(pygments.highlight(text, lexer, HtmlFormatter(nowrap=True)))
    return tag("pre", tag("code", text))


def prose(text: str) -> Iterator[Markup]:
    """Text as it was written, with its fences as code. No other Markdown takes effect."""
    return map(passage, passages_of(text))


def passages_of(text: str) -> list[Passage]:
    # Markdown would replace these two control characters, so they are spelt out first.
    text = text.replace("\r\n", "\n").replace("\r", visible("\r")).replace("\0", visible("\0"))
    return split_text(text)


def passage(part: Passage) -> Markup:
    if part.language is None:
        return tag("p", readable(part.text.rstrip()), class_="prose")
    return code(part.text, language_of(part.language))


def _escape(text: str) -> str:
    return html.escape(visible(text))
