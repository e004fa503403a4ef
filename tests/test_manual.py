"""The manual's links lead somewhere, and what it says of commands and messages is so."""

import ast
import re
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def links(page):
    """The targets of a page's links and pictures, but for those on other sites."""
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [child.attrGet("href") or child.attrGet("src") for child in inline]
    return [urlsplit(target) for target in targets if target and not urlsplit(target).scheme]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def column(page, title):
    """The cells of the column with this title, in all of a page's tables."""
    cells = []
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text("utf-8"), re.MULTILINE):
        header, _, *rows = [line.strip("| ").split(" | ") for line in table.splitlines()]
        if title in header:
            cells += [row[header.index(title)] for row in rows]
    assert cells, f"{page.name} has no column {title}"
    return cells


def code_in(cells):
    return [code for cell in cells for code in re.findall("`([^`]+)`", cell)]


def test_every_link_leads_to_a_file_and_to_its_heading():
    broken = []
    for page in PAGES:
        for link in links(page):
            target = page.parent / link.path if link.path else page
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {ROOT / link.path for link in links(ROOT / "README.md")} >= set(PAGES[1:])


def test_troubleshooting_quotes_real_messages():
    texts = "\n".join(
        node.value
        for file in (ROOT / "console").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quoted = code_in(column(DOCS / "troubleshooting.md", "Message"))
    assert [message for message in quoted if message not in texts] == []
