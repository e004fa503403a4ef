from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.masking import Masker

# So few letters that secrets overlap each other, and the text is full of near misses.
secrets = st.dictionaries(st.sampled_from("XYZ"), st.text("bc\n", min_size=4, max_size=7))
pieces = st.lists(st.text("bc\n", max_size=9), max_size=10)


@given(secrets, pieces)
def test_a_stream_is_masked_as_the_whole_text_is(secrets, pieces):
    masker = Masker(secrets)
    streamed = "".join(map(masker.feed, pieces)) + masker.flush()
    assert streamed == masker.mask("".join(pieces))
    assert not any(secret in streamed for secret in secrets.values())


def test_only_what_could_become_a_secret_is_held_back():
    masker = Masker({"KEY": "sk-12345"})
    assert masker.feed("50% done, sk-1") == "50% done, "
    assert masker.feed("2345 and sk") == "[masked KEY] and "
    assert masker.feed("y") == "sky"


def test_a_text_cut_inside_a_secret_shows_none_of_it():
    assert Masker({"KEY": "sk-12345"}).mask_start("sk-12345 sk-123") == "[masked KEY] "


def test_trimmed_and_escaped_forms_are_masked_but_tiny_values_are_not():
    value = "line one\nline two\n"
    masker = Masker({"PEM": value, "DEBUG": "1", "EMPTY": ""})
    assert masker.mask(f"1 {value.strip()}. {[value]}") == "1 [masked PEM]. ['[masked PEM]']"
