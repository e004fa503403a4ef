"""A model's Markdown, as the console and the HTML report show it."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandtower.core import emphasis, prose
from sandtower.core.synopsis import synopsis
from sandtower.core.text import has_hidden
from sandtower.reports.rendered import answer
from sandtower.ui.draw.line import measure, plain
from sandtower.ui.draw.prose import ProseListing
from sandtower.ui.draw.rows import Fold
from sandtower.ui.draw.viewport import Place, Viewport
from sandtower.ui.widgets.pager import text_of
from tests.reports.test_formats import Page

TABLE = """\
| Region | Total | Note |
|---|--:|:-:|
| west | **1,204.50** | the best month so far |
| 東京 | 9 | ok |"""
PIECES = [
    *("\n", "\n", "\n\n", " ", "    ", "\t", "# ", "- ", "+ ", "7. ", "> ", "---", "===", "~~~"),
    *("*", "**", "_", "`", "\\", "|", "|a|b|\n|-|-:|\n", "[", "](", ")", "!", "[k](m.n)"),
    *("word", "42", "漢", "<script>", "<img src=x>", "&#27;", "&#x202e;", "\x1b", "\u202e", "\0"),
]
MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def lines_of(text, width):
    return Viewport([ProseListing(text, words=True)]).view(width, 5000)


def shown(text, width=80):
    return [plain(line).rstrip() for line in lines_of(text, width)]


def html(text):
    return "".join(answer(text))


def test_each_kind_of_block():
    text = "# Sales\n\nUp **5%**, *so* far.\n\n9. one `x`\n10. two\n    - inner\n\n> said\n\n---"
    assert shown(text, 20) == [
        *("Sales", "", "Up 5%, so far.", "", " 9. one x", "10. two", "    • inner", ""),
        *("┃ said", "", "─" * 20),
    ]
    inks = {span.text: span.ink for line in lines_of(text, 20) for span in line}
    assert [inks[word] for word in ("Sales", "5%", "so", "x")] == [
        *("bold underline", "bold", "italic", "name")
    ]
    for part in ("<h4>Sales</h4>", "<strong>5%</strong>", "<span>10.</span>", "<blockquote>"):
        assert part in html(text)


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4", "2**3 and 4**5", "2 * 3 * 4", "(a+b)*(c+d)*(e)", "f(*args, **kwargs)"),
        *("__init__", "a_b_c", "_id and class_", "$5 and $6", "~5 to ~~6~~", "*.csv or data/*"),
        *("count(*), count(*)", 'use "*" or "*"', r"C:\dir\*.csv \d+\.\d+ \\host", "t[row](2.5)"),
        *(">= 5", "> 100", ">>> x", "- old\n+ new", "   a  b\n0  1  2", "    # a *comment*"),
        *("<b>bold</b> <!-- x -->", "&#x202e; &#27; &amp;", "[a]: http://example.com"),
        "> " * 30 + "deep",
    ],
)
def test_what_only_looks_like_markup_is_shown_as_it_was_written(text):
    assert shown(text) == text.split("\n")
    assert re.sub(r"\s", "", Page(html(text)).text) == re.sub(r"\s", "", text)


def test_a_link_or_an_image_is_text_with_its_address():
    text = "See [the docs](https://example.com/a_b) and ![sales](chart.png). 合計は**42**です"
    expected = "See the docs (https://example.com/a_b) and image: sales (chart.png). 合計は42です"
    assert shown(text, 100) == [expected]
    assert (Page(html(text)).text, Page(html(text)).addresses) == (expected, [])


def test_a_table_is_aligned_then_wrapped_then_listed():
    assert shown(TABLE) == [
        "Region │    Total │         Note",
        "───────┼──────────┼──────────────────────",
        "west   │ 1,204.50 │ the best month so far",
        "東京   │        9 │          ok",
    ]
    assert shown(TABLE, 30)[2:5] == [
        "west   │ 1,204.50 │  the best",
        "       │          │  month so",
        "       │          │    far",
    ]
    assert shown(TABLE, 22)[2:4] == ["Region: west", "Total: 1,204.50"]
    assert '<td class="right"><strong>1,204.50</strong></td>' in html(TABLE)


def test_a_row_with_too_many_cells_loses_none():
    assert shown("|a|b|\n|-|-|\n|1|2|3|\n|4|\nAfter.")[2:] == ["1 │ 2|3", "4 │", "After."]


def test_a_search_reads_what_is_shown_and_a_copy_gives_the_source():
    source = "\n".join(["- filler"] * 50 + ["", "The total is **42** today.", "", TABLE])
    fold = Fold(ProseListing(source), 3)
    assert Viewport([fold]).find("is 42 today", Place(1), -1) == Place(0, 51)
    assert fold.open
    assert Viewport([fold]).find("東京", Place(1), -1) == Place(0, 55)
    assert text_of([fold]) == source


def test_a_row_of_a_table_gets_the_words_alone():
    text = "## Result\n\nIt is **42**.\n\n|a|b|\n|-|-|\n|1|2|\n\n3. `x`"
    assert synopsis(text) == "Result · It is 42. a | b · 1 | 2 3. x"
    assert [synopsis(text) for text in ("-5", "42.", "---", "")] == ["-5", "42.", "---", ""]


def letters(text):
    return Counter(re.findall(r"[\w<>&;\\]", text.replace("_", "").replace(">", "")))


@settings(max_examples=300)
@given(MARKDOWN, st.integers(40, 70))
def test_no_word_is_lost_and_nothing_hidden_or_live_gets_through(text, width):
    lines = lines_of(text, width)
    assert all(measure(line) <= width for line in lines)
    assert not has_hidden("".join(map(plain, lines)))
    assert letters("".join(map(plain, lines))) >= letters(text)
    page = Page(html(text))
    assert not has_hidden(html(text))
    assert not page.addresses
    assert not page.shapes & {"a", "img", "script"}
    assert {shape[1] for shape in page.shapes if isinstance(shape, tuple)} <= {"class"}
    if "~~~" not in text and "```" not in text:  # A fence's label is not shown.
        assert letters(page.text) >= letters(text)


@pytest.mark.parametrize(
    "text",
    ["*a* " * 1001, "*a*\n" * 1001, ("*a* " * 100 + "\n") * 200],
    ids=["a long line", "many lines", "many characters"],
)
def test_past_a_limit_nothing_is_parsed(text, monkeypatch):
    monkeypatch.setattr(prose, "_PARSER", None)
    assert shown(text)[0].startswith("*a*")


def test_only_the_lines_on_screen_are_read_for_emphasis(monkeypatch):
    read, parse = [], emphasis._PARSER.inline.parse
    monkeypatch.setattr(
        emphasis._PARSER.inline,
        "parse",
        lambda line, *rest: read.append(line) or parse(line, *rest),
    )
    Viewport([ProseListing("- *a*\n" * 900)]).view(80, 10)
    assert len(read) == 11


def test_a_lone_return_is_spelled_out_and_ends_no_line():
    assert synopsis("a\r\r# b\r\n\r\n# c") == synopsis("a<U+000D><U+000D># b\n\n# c")
