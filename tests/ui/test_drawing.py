from hypothesis import example, given
from hypothesis import strategies as st

from sandtower.core.readings import FileInfo, Process
from sandtower.core.requests import Request
from sandtower.core.text import has_hidden, visible
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Span, elide, fit, measure, plain, wrap
from sandtower.ui.draw.preview import preview
from sandtower.ui.draw.review import Review
from sandtower.ui.draw.rows import Fold, Listing, Row
from sandtower.ui.draw.transcript import reply_parts
from sandtower.ui.draw.viewport import Place, Viewport
from sandtower.ui.panes.processes import tree

texts = st.text(st.sampled_from("ab \n\t'\"#\\\r\x1b\x0c\u202e\ufeff\u0301漢[/]") | st.characters())


def shown(sections, width=200):
    return [plain(line).rstrip() for line in Viewport(sections).view(width, 1000)]


def request(content, **fields):
    defaults = {"id": "1", "task": "t", "task_name": "n", "kind": "code", "language": "python"}
    return Request(content=content, sha256="", at=0, **(defaults | fields))


@given(texts, st.integers(2, 30), st.booleans())
def test_wrapping_keeps_every_character_within_the_width(text, width, words):
    line = [Span(text[:5], "a"), Span(text[5:], "b")]
    parts = wrap(line, width, words)
    assert "".join(map(plain, parts)) == plain(line)
    assert all(measure(part) <= width for part in parts)
    assert measure(fit(line, width)) == width
    assert measure(elide(line, width)) <= width
    assert not has_hidden(plain(line))


def test_the_names_of_a_batch_stay_apart_when_shortened():
    assert plain(elide([Span("quarterly-report-17")], 10)) == "quart…t-17"


@given(texts, st.sampled_from(["python", "sh"]))
@example("\ufeffx = 1 # safe\rimport os\n\n\n", "python")
@example("x" * 4001 + "\n\ny", "sh")
def test_code_is_shown_character_for_character(code, language):
    listing = Listing(code, language=language, numbered=True)
    lines = [""] * listing.line_count
    for n in range(len(listing)):
        lines[listing.line_of(n)] += plain(listing[n].body)
    assert "\n".join(lines) == visible(code.removesuffix("\n")).replace("\t", "    ")


def test_a_hidden_character_is_told_from_text_that_spells_one():
    body = Listing("<U+202E>\u202e")[0].body
    assert [(span.text, span.ink) for span in body] == [("<U+202E>", ""), ("<U+202E>", "hidden")]


@given(
    st.lists(st.lists(st.text("ab ", max_size=30), max_size=4), max_size=6),
    st.lists(st.integers(-9, 9)),
)
def test_scrolling_agrees_with_laying_everything_out(paragraphs, moves):
    sections = [[Row([Span(text)]) for text in section] for section in paragraphs]
    everything = [line for section in sections for row in section for line in row.lines(8)]
    scroll, top = Viewport(sections), 0
    scroll.view(8, 4)
    for move in moves:
        scroll.move(move)
        top = max(min(top + move, len(everything) - 4), 0)
        assert scroll.view(8, 4) == everything[top : top + 4]


def test_only_the_rows_on_screen_are_ever_made():
    class Counted(Listing):
        made = 0

        def _row(self, index):
            Counted.made += 1
            return super()._row(index)

    for text in ("\n".join(map(str, range(100_000))) + "\nend", "x" * 2**20 + "\nend"):
        Counted.made = 0
        assert plain(Viewport([Counted(text)], follow=True).view(80, 30)[-1]) == "end"
        assert Counted.made <= 31


def test_following_lets_go_when_scrolled_up_and_takes_hold_at_the_end():
    rows = [Row([Span(str(n))]) for n in range(10)]
    scroll = Viewport([rows], follow=True)
    scroll.view(10, 3)
    scroll.move(-1)
    rows.append(Row([Span("new")]))
    assert list(map(plain, scroll.view(10, 3))) == ["6", "7", "8"]
    scroll.move(5)
    rows.append(Row([Span("newer")]))
    assert plain(scroll.view(10, 3)[-1]) == "newer"


def test_a_search_opens_the_fold_that_hides_its_match():
    fold = Fold(Listing("\n".join(f"Line {n}" for n in range(100))), 1, 1)
    assert shown([fold]) == ["Line 0", "⋯ 98 more lines", "Line 99"]
    assert Viewport([fold]).find("line 50", Place(1), -1) == Place(0, 50)
    assert len(shown([fold])) == 100
    assert len(Fold(Listing("x" * 2**20), 4, 6)) == 2


def test_lines_that_were_jumped_over_stay_unread():
    review = Review(request("\n".join(f"x = {n}" for n in range(50))), None)
    review.view(40, 10)
    assert review.unread == 40
    review.viewport.to_end()
    review.view(40, 10)
    assert review.unread == 40
    review.viewport.go(Place())
    for _ in range(6):
        review.view(40, 10)
        review.viewport.move(9)
    assert review.unread == 0


def test_the_end_of_one_long_line_is_below_the_fold():
    review = Review(request("x = 1" + " " * 900 + "; import os"), None)
    review.view(40, 10)
    assert review.unread == 1


def test_tool_arguments_are_spread_out_only_if_nothing_is_lost():
    spread = Review(request('send {"to": "a"}', kind="tool", language=None), None)
    assert '  "to": "a"' in spread.listing.text.split("\n")
    twice = 'send {"to": "a", "to": "b"}'
    assert Review(request(twice, kind="tool", language=None), None).listing.text == twice


def test_a_diff_shows_what_changed():
    diff = Diff("a\nb\nc\n", "a\nB\nc\nd\n")
    assert (shown([diff]), diff.summary) == ([" a", "-b", "+B", " c", "+d"], "+2 -1")


def test_a_reply_is_split_at_its_fences_even_while_one_is_open():
    parts = reply_parts("Try:\n````python\ns = '''\n```\n'''\n````\nThen\n```sh\nls")
    assert [(part.language, part.text) for part in parts] == [
        (None, "Try:"),
        ("python", "s = '''\n```\n'''\n"),
        (None, "Then"),
        ("sh", "ls"),
    ]


def test_previews():
    def of(path, data, size=None):
        return shown(preview(FileInfo(path=path, size=size or len(data)), data, 30))

    table = "\ufeffregion;total\r\nwest;120100\r\neast;9\r\n".encode()
    assert of("a.csv", table) == ["region │  total", "west   │ 120100", "east   │      9"]
    assert of("a.csv", b"a" * 25 + b"," + b"b" * 25)[-1] == "1 more column to the right."
    assert of("a.png", b"\x89PNG\0") == ["It is not text. Save it to open it."]
    assert of("a.txt", "Un café noir".encode("cp1252")) == [" 1 │ Un café noir"]
    cut = "Привет, мир".encode()[:-1]
    assert of("a.txt", cut, 99) == [" 1 │ Привет, ми\ufffd", "Only the first 19B was read."]


def test_processes_form_a_tree():
    parents = {1: 0, 7: 1, 8: 1, 9: 7, 20: 0}
    found = tree([Process(pid=p, parent=q, state="S", command="") for p, q in parents.items()])
    assert [f"{lead}{process.pid}" for lead, process in found] == ["1", "├ 7", "│ └ 9", "└ 8", "20"]
