import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core import units
from sandtower.core.errors import UsageError
from sandtower.core.units import GIB, KIB, MIB


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *((text, 512 * MIB) for text in ("512m", "512MB", "512 MiB", "512Mi", " .5G ")),
        ("1.5g", 3 * GIB // 2),
        ("2k", 2 * KIB),
        ("100", 100),
        ("100 bytes", 100),
    ],
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("5m", 300), ("1h 30 min", 5400), ("1.5H", 5400), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [units.parse_size, units.parse_duration])
@pytest.mark.parametrize("text", ["", "lots", "-1", "nan", "inf", "1e9", "5x", "1h30", "1.2.3m"])
def test_nonsense_is_refused(parse, text):
    with pytest.raises(UsageError, match="Write it like"):
        parse(text)


@pytest.mark.parametrize(
    ("form", "value", "text"),
    [
        (units.format_size, 0, "0B"),
        (units.format_size, 41 * MIB, "41M"),
        (units.format_size, 1.5 * GIB, "1.5G"),
        (units.format_size, GIB - 1, "1G"),
        (units.format_count, 999, "999"),
        (units.format_count, 224_000, "224k"),
        (units.format_count, 999_999, "1M"),
        (units.format_duration, 0.8, "0.8s"),
        (units.format_duration, 90, "90s"),
        (units.format_duration, 5400, "1.5h"),
        (units.format_duration, -1, "0s"),
        (units.format_clock, 12.9, "0:12"),
        (units.format_clock, 3723, "1:02:03"),
        (units.format_cost, None, "unknown"),
        (units.format_cost, 0, "$0.00"),
        (units.format_cost, 0.0031, "$0.0031"),
        (units.format_cost, 0.00001, "<$0.0001"),
    ],
)
def test_formats(form, value, text):
    assert form(value) == text


def test_plurals():
    assert [units.plural(count, "task") for count in (1, 1200)] == ["1 task", "1,200 tasks"]
    assert units.plural(0, "process", "processes") == "0 processes"


@given(st.integers(0, 1 << 50))
def test_a_formatted_size_reads_back_closely(size):
    assert units.parse_size(units.format_size(size)) == pytest.approx(size, rel=0.05)


@given(st.floats(1, 1e8))
def test_a_formatted_duration_reads_back_closely(seconds):
    assert units.parse_duration(units.format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@given(st.sampled_from([units.parse_size, units.parse_duration]), st.text("019. mshgbİK\u017f-"))
def test_any_text_is_read_or_refused(parse, text):
    try:
        assert parse(text) >= 0
    except UsageError:
        return
