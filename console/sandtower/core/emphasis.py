"""One line of a model's prose, as stretches of styled text.

Only backticks, asterisks around whole words and the brackets of a link are markup. Underscores,
backslashes, entities and HTML are text, so `__init__`, `2*3*4` and `&#27;` read as they were
written.
"""

import re
import unicodedata
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis

TextStyle = Literal["strong", "em", "code", "address"]

_MARKUP = re.compile(r"[*`\[]")
_STARS = re.compile(r"\*+")
_LINK = re.compile(r"(!?)\[([^\[\]`]{1,300})\]\(([^\s()\[\]`]{1,2000})\)")
_ADDRESS = re.compile(r"[^\W\d][./:]")  # which `table[row](2.5)` lacks
_MOST_STARS = 3
_BEFORE_OPENING = "([\"'“\u2018—\u2013"
_AFTER_CLOSING = ")].,;:!?%\"'”\u2019—\u2013-/"
# As in `*.csv`, `count(*)`, `data/*` and `\*`.
_NEVER_FIRST, _NEVER_LAST = ".,;:)]/", "([/\\_"


class Stretch(NamedTuple):
    """Text in one style."""

    text: str
    styles: tuple[TextStyle, ...] = ()


def stretches(line: str) -> list[Stretch]:
    if not _MARKUP.search(line):
        return [Stretch(line)]
    found: list[Stretch] = []
    depths: dict[TextStyle, int] = {"strong": 0, "em": 0}
    for token in _PARSER.inline.parse(line, _PARSER, {}, []):
        styles = tuple(style for style, depth in depths.items() if depth)
        if token.nesting:
            depths["strong" if token.tag == "strong" else "em"] += token.nesting
        elif token.type == "code_inline":
            found.append(Stretch(token.content, (*styles, "code")))
        elif token.type == "address":
            found.append(Stretch(token.content, ("address",)))
        elif token.content:
            found.append(Stretch(token.content, styles))
    return found


def _stars(state: StateInline, only_looking: bool) -> bool:
    if not (run := _STARS.match(state.src, state.pos, state.posMax)):
        return False
    before = state.src[run.start() - 1] if run.start() else " "
    after = state.src[run.end()] if run.end() < state.posMax else " "
    opens = _is_edge(before, _BEFORE_OPENING) and not (after.isspace() or after in _NEVER_FIRST)
    closes = _is_edge(after, _AFTER_CLOSING) and not (before.isspace() or before in _NEVER_LAST)
    is_quoted = before == after and before in "\"'"
    if len(run[0]) > _MOST_STARS or is_quoted or not (opens or closes):
        state.pending += run[0]
        state.pos = run.end()
        return True
    first = len(state.delimiters)
    emphasis.tokenize(state, only_looking)
    for delimiter in state.delimiters[first:]:
        delimiter.open, delimiter.close = opens, closes
    return True


def _is_edge(char: str, punctuation: str) -> bool:
    """Whether a word can end beside this character. Chinese and Japanese have no spaces."""
    return char.isspace() or char in punctuation or unicodedata.east_asian_width(char) in "WF"


def _link(state: StateInline, only_looking: bool) -> bool:
    """A link or an image becomes its label, and then its address as text."""
    link = _LINK.match(state.src, state.pos, state.posMax)
    before = state.src[state.pos - 1] if state.pos else " "
    if not (link and _is_edge(before, f"{_BEFORE_OPENING}*") and _ADDRESS.search(link[3])):
        return False
    label = f"image: {link[2]}" if link[1] else link[2]
    if label != link[3]:
        state.pending += f"{label} "
    state.push("address", "", 0).content = link[3] if label == link[3] else f"({link[3]})"
    state.pos = link.end()
    return True


_PARSER = MarkdownIt("zero").enable(["backticks", "emphasis", "link"])
_PARSER.inline.ruler.at("emphasis", _stars)
_PARSER.inline.ruler.at("link", _link)
# The rules are compiled on first use, which two threads must not do at once.
stretches("*text*")
