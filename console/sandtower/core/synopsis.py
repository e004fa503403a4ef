"""The start of an answer without its Markdown, for a row of a table."""

from collections.abc import Iterator
from functools import lru_cache

from sandtower.core import prose
from sandtower.core.emphasis import stretches

_READ = 1000  # characters, which is more than any row shows


def synopsis(answer: str) -> str:
    """Raw text, so whoever shows it must still make it safe and short."""
    return _unmarked(answer[:_READ])


@lru_cache(2048)
def _unmarked(text: str) -> str:
    blocks = prose.parse_prose(text)
    return " ".join(_words(blocks or [])) or text


def _words(blocks: list[prose.ProseBlock]) -> Iterator[str]:
    for block in blocks:
        match block:
            case prose.ProseParagraph():
                yield from map(_plain, block.lines)
            case prose.ProseHeading():
                yield from map(_plain, block.lines)
                yield "·"
            case prose.Verbatim():
                yield from block.lines
            case prose.Quotation():
                yield from _words(block.blocks)
            case prose.ItemList():
                for marker, item in block.items:
                    yield marker
                    yield from _words(item)
            case prose.Grid():
                yield " · ".join(" | ".join(map(_plain, row)) for row in block.rows)


def _plain(line: str) -> str:
    return "".join(part.text for part in stretches(line))
