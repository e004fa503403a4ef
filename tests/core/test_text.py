import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.text import clip, digest, has_hidden, one_line, visible, well_formed

with_surrogates = st.text(st.characters() | st.characters(categories=["Cs"]))


@pytest.mark.parametrize("char", "\x1b\r\0\x7f\x9b\xa0\u200b\u202e\u2028\u3164\ufe0f\U000e0041")
def test_hidden_characters_are_spelled_out(char):
    assert has_hidden(f"a{char}b")
    assert visible(f"a{char}b") == f"a<U+{ord(char):04X}>b"


def test_ordinary_text_is_left_alone():
    text = "naïve 表\t[b]🙂\n"
    assert visible(text) == text
    assert not has_hidden(text)


@given(with_surrogates)
def test_visible_text_hides_nothing(text):
    assert not has_hidden(visible(text))
    assert (visible(text) != text) == has_hidden(text)


@given(with_surrogates, st.integers(1, 30))
def test_one_line_fits(text, width):
    line = one_line(text, width)
    assert len(line) <= width
    assert "\n" not in line
    assert not has_hidden(line)


def test_one_line_joins_and_marks_a_cut():
    assert one_line(" a\n\tb ") == "a b"
    assert one_line("abcdef", 4) == "abc…"
    assert one_line("a" + " " * 100 + "b", 4) == "a b"


@given(with_surrogates)
def test_well_formed_text_can_be_stored(text):
    assert well_formed(text).encode().decode() == well_formed(well_formed(text))


def test_pairs_are_joined_and_lone_surrogates_replaced():
    assert well_formed("\ud83d\ude42 \ud83d.") == "🙂 \ufffd."


def test_digest_is_sha256_of_utf8():
    assert digest("abc").startswith("ba7816bf8f01cfea")


@given(st.text(min_size=40), st.integers(70, 200), st.integers(0, 10**12))
def test_a_clip_fits_and_counts_what_is_missing(text, limit, dropped):
    text *= 6
    clipped = clip(text, limit, dropped)
    head, _, rest = clipped.partition("\n[... ")
    count, _, tail = rest.partition(" bytes cut ...]\n")
    assert len(clipped.encode()) <= limit
    assert text.startswith(head)
    assert text.endswith(tail)
    kept = len((head + tail).encode())
    assert int(count.replace(",", "")) == len(text.encode()) - kept + dropped


def test_short_text_is_not_clipped():
    assert clip("é" * 50, 100) == "é" * 50
