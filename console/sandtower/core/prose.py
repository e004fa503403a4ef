"""The Markdown of a model's prose, as blocks to lay out. `emphasis` reads the text of a line.

An answer is full of numbers, names and pasted output, so this is a cautious Markdown. Line breaks
and indentation stay, and whatever could not be shown in full is shown as it was written.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.token import Token

from sandtower.core import markdown
from sandtower.core.text import visible

Alignment = Literal["left", "center", "right"]

# Past these, laying a text out would hold up the console.
MOST_CHARACTERS = 50_000
MOST_LINES = 1000
LONGEST_LINE = 4000
_MOST_COLUMNS = 40
_DEEPEST = 12  # A list takes two levels. Past its own limit, the parser would drop text.
_CODE_INDENT = " " * 4


@dataclass(frozen=True)
class ProseParagraph:
    """Lines that may hold emphasis."""

    lines: list[str]


@dataclass(frozen=True)
class Verbatim:
    """Indented lines, in which nothing is markup."""

    lines: list[str]


@dataclass(frozen=True)
class ProseHeading:
    """A heading of level 1 to 6."""

    level: int
    lines: list[str]


@dataclass(frozen=True)
class Divider:
    """A horizontal rule."""


@dataclass(frozen=True)
class Quotation:
    """A block quote."""

    blocks: "list[ProseBlock]"


@dataclass(frozen=True)
class ItemList:
    """Each item's blocks, after its bullet or the number that it was written with."""

    items: "list[tuple[str, list[ProseBlock]]]"


@dataclass(frozen=True)
class Grid:
    """A table. The first row is its header, and no other has more cells than that."""

    alignments: list[Alignment]
    rows: list[list[str]]


@dataclass(frozen=True)
class Gap:
    """Blank lines between two blocks."""


ProseBlock = ProseParagraph | Verbatim | ProseHeading | Divider | Quotation | ItemList | Grid | Gap


def parse_prose(text: str) -> list[ProseBlock] | None:
    """The blocks of a passage of prose, or None if it is to be shown as it was written."""
    if len(text) > MOST_CHARACTERS:
        return None
    # The parser would end a line at a lone return, and so number the lines otherwise.
    text = text.replace("\r\n", "\n").replace("\r", visible("\r"))
    lines = text.split("\n")
    if len(lines) > MOST_LINES or max(map(len, lines)) > LONGEST_LINE:
        return None
    tokens = _PARSER.parse(text.replace("\0", visible("\0")))
    # A fence is left in prose only where it does not count as one, as in a thought.
    if any(token.type == "fence" or token.level > _DEEPEST for token in tokens):
        return None
    return _TreeBuilder(tokens, lines).blocks()


class _TreeBuilder:
    def __init__(self, tokens: list[Token], lines: list[str]) -> None:
        self._tokens = iter(tokens)
        self._lines = lines
        # Beside a plus, a minus is a sign or a line of a diff, and must not become a bullet.
        self._signed = any(token.markup == "+" for token in tokens)

    def blocks(self) -> list[ProseBlock]:
        """Up to the end of the block that has just been opened."""
        found: list[ProseBlock] = []
        for token in self._children():
            if found and self._follows_blank(token):
                found.append(Gap())
            found.append(self._block(token))
        return found

    def _children(self) -> Iterator[Token]:
        for token in self._tokens:
            if token.nesting < 0:
                return
            yield token

    def _follows_blank(self, token: Token) -> bool:
        return not self._lines[markdown.line_span(token).start - 1].strip(" \t>")

    def _block(self, token: Token) -> ProseBlock:
        match token.type:
            case "paragraph_open":
                return ProseParagraph(self._text())
            case "heading_open":
                return ProseHeading(int(token.tag[1]), self._text())
            case "blockquote_open":
                return Quotation(self.blocks())
            case "bullet_list_open" | "ordered_list_open":
                return ItemList([(self._marker(item), self.blocks()) for item in self._children()])
            case "code_block":
                lines = token.content.removesuffix("\n").split("\n")
                return Verbatim([_CODE_INDENT + line for line in lines])
            case "table":
                return Grid(token.meta["alignments"], token.meta["rows"])
        return Divider()

    def _text(self) -> list[str]:
        return [line for token in self._children() for line in token.content.split("\n")]

    def _marker(self, item: Token) -> str:
        return item.info + item.markup if item.info or self._signed else "•"


def _paragraph(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    """The first line keeps its indentation, as the others do, so pasted columns stay aligned."""
    found = rules_block.paragraph(state, start, end, only_looking)
    text = state.tokens[-2]
    text.content = " " * (state.sCount[start] - state.blkIndent) + text.content
    return found


def _quote(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    """`>= 5`, `> 100` and `>>> x` are no quotes."""
    first = state.bMarks[start] + state.tShift[start]
    after = state.src[first + 1 : min(first + 3, state.eMarks[start])]
    if after[:1] not in ("", " ") or after[1:].isdigit():
        return False
    return markdown.quote_rule(state, start, end, only_looking)


def _table(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    """The stock rule drops a row's spare cells, and makes tokens for all that are missing."""
    if not rules_block.table(state, start, end, True):
        return False
    alignments = [_alignment(cell) for cell in _cells(getLine(state, start + 1))]
    if len(alignments) > _MOST_COLUMNS:
        return False
    if only_looking:
        return True
    stop = start + 2
    while stop < end and state.sCount[stop] >= state.blkIndent and "|" in getLine(state, stop):
        stop += 1
    rows, last = [], len(alignments) - 1
    for line in (start, *range(start + 2, stop)):
        cells = _cells(getLine(state, line))
        rows.append([cell.strip() for cell in (*cells[:last], "|".join(cells[last:]))])
    token = state.push("table", "table", 0)
    token.map, token.meta = [start, stop], {"alignments": alignments, "rows": rows}
    state.line = stop
    return True


def _cells(line: str) -> list[str]:
    cells = escapedSplit(line.strip())
    return cells[0 if cells[0] else 1 : None if cells[-1] else -1]


def _alignment(rule: str) -> Alignment:
    if not rule.strip().endswith(":"):
        return "left"
    return "center" if rule.strip().startswith(":") else "right"


_PARSER = MarkdownIt("commonmark").enable("table").disable(["html_block", "inline", "reference"])
_PARSER.block.ruler.at("table", _table, {"alt": ["paragraph"]})
_PARSER.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
_PARSER.block.ruler.at("paragraph", _paragraph)
# The rules are compiled on first use, which two threads must not do at once.
_PARSER.parse("text")
