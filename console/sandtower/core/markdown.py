"""Markdown's block structure, in time that is linear in the text."""

import itertools
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

_MOST_UNMARKED = 8


def parse(text: str, on_fence: Callable[[Token], None] | None = None) -> list[Token]:
    """The block tokens, or none at all for a text that can hold no fence.

    `on_fence` is given each fence as it is found, and can end the work by raising.
    """
    if not may_hold_fence(text):
        return []
    return _MARKDOWN.parse(text + "\n", {"on_fence": on_fence})


def may_hold_fence(text: str) -> bool:
    return "```" in text or "~~~" in text


def line_span(token: Token) -> range:
    start, stop = token.map or (0, 0)
    return range(start, stop)


def is_closed(fence: Token) -> bool:
    """A closed fence spans its content and two more lines."""
    return len(line_span(fence)) == fence.content.count("\n") + 2


def _fence(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    found = rules_block.fence(state, start, end, only_looking)
    if found and not only_looking and state.env["on_fence"]:
        state.env["on_fence"](state.tokens[-1])
    return found


def quote_rule(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    """The stock rule looks at every line up to the next blank one, again for each quote in them.

    So it is shown only a few lines that lack the mark. A paragraph still runs on past them.
    """
    found = rules_block.blockquote(state, start, end, True)
    if only_looking or not found:
        return found
    unmarked = (line for line in range(start, end) if not _is_quoted(state, line))
    stop = next(itertools.islice(unmarked, _MOST_UNMARKED, None), end)
    return rules_block.blockquote(state, start, stop, False)


def _is_quoted(state: StateBlock, line: int) -> bool:
    first = state.bMarks[line] + state.tShift[line]
    return state.sCount[line] >= state.blkIndent and state.src.startswith(">", first)


# With HTML on, a fence that follows a tag such as <details> would be missed.
_MARKDOWN = MarkdownIt("commonmark").disable(["html_block", "inline", "reference"])
_ENDED_BY_BOTH = ["paragraph", "blockquote", "list"]
_MARKDOWN.block.ruler.at("fence", _fence, {"alt": _ENDED_BY_BOTH})
_MARKDOWN.block.ruler.at("blockquote", quote_rule, {"alt": _ENDED_BY_BOTH})
# The rules are compiled on first use, which two threads must not do at once.
_MARKDOWN.block.ruler.getRules()
