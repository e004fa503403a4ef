"""A model's Markdown as HTML. Every element is our own, and none is a link or an image."""

from collections.abc import Iterator
from typing import assert_never

from sandtower.core import prose
from sandtower.core.emphasis import stretches
from sandtower.core.passages import Passage
from sandtower.reports.markup import Markup, code, passage, passages_of, tag
from sandtower.reports.tables import readable

_HEADINGS = {1: "h4", 2: "h4", 3: "h5"}  # The page's own are of the first three levels.


def answer(text: str) -> Iterator[Markup]:
    return map(rendered, passages_of(text))


def rendered(part: Passage) -> Markup:
    blocks = prose.parse_prose(readable(part.text)) if part.language is None else None
    return tag("div", map(_block, blocks), class_="rendered") if blocks else passage(part)


def _block(block: prose.ProseBlock) -> Markup:
    match block:
        case prose.ProseParagraph():
            return tag("p", _inline(*block.lines), class_="prose")
        case prose.ProseHeading():
            return tag(_HEADINGS.get(block.level, "h6"), _inline(*block.lines))
        case prose.Verbatim():
            return code("\n".join(block.lines), None)
        case prose.Quotation():
            return tag("blockquote", map(_block, block.blocks))
        case prose.ItemList():
            return tag("ul", (_item(marker, blocks) for marker, blocks in block.items))
        case prose.Grid():
            head, *rows = (_row(block, index) for index in range(len(block.rows)))
            return tag("div", tag("table", tag("thead", head), tag("tbody", rows)), class_="scroll")
        case prose.Divider():
            return tag("hr")
        case prose.Gap():
            return Markup()
    assert_never(block)


def _item(marker: str, blocks: list[prose.ProseBlock]) -> Markup:
    """A browser would number the items itself, and could change the model's numbers."""
    return tag("li", tag("span", marker), tag("div", map(_block, blocks)))


def _row(grid: prose.Grid, index: int) -> Markup:
    cells = zip(grid.rows[index], grid.alignments, strict=False)
    name = "td" if index else "th"
    return tag("tr", (tag(name, _inline(text), class_=alignment) for text, alignment in cells))


def _inline(*lines: str) -> Iterator[str]:
    for index, line in enumerate(lines):
        if index:
            yield "\n"
        for text, styles in stretches(line):
            for style in styles:
                text = tag("span", text, class_=style) if style == "address" else tag(style, text)
            yield text
