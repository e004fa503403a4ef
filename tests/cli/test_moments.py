import contextlib
import time
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from sandtower.cli.commands.audit import parse_moment
from sandtower.core.errors import UsageError


def test_an_age_counts_back_from_now():
    before = time.time()
    assert before - 7200 <= parse_moment("2h") <= time.time() - 7200


def test_dates_and_unix_times():
    midnight = datetime(2026, 3, 1).timestamp()
    assert parse_moment("2026-03-01") == midnight
    assert round(parse_moment("2026-03-01", day_ends=True) - midnight) == 86400
    assert parse_moment("2026-03-01T14:30Z") == datetime(2026, 3, 1, 14, 30, tzinfo=UTC).timestamp()
    assert parse_moment("1772375400.5") == 1772375400.5


@given(st.text("0123456789-:TZ+. hd") | st.datetimes().map(datetime.isoformat))
def test_any_text_is_a_time_or_a_usage_error(text):
    with contextlib.suppress(UsageError):
        assert isinstance(parse_moment(text), float)
