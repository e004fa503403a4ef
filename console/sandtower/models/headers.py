"""What a response's headers say of the endpoint's limits."""

import contextlib
import email.utils
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sandtower.core.errors import UsageError
from sandtower.core.units import parse_duration
from sandtower.models import quirks

_EPOCH = 1e9  # a number of seconds this large is a date


@dataclass(frozen=True)
class StatedLimit:
    """A limit on requests or on tokens, as the headers state it."""

    limit: float | None
    remaining: float
    reset: float  # seconds until it is whole again


def read_limits(headers: Mapping[str, str]) -> dict[str, StatedLimit]:
    """By what is counted: "requests" and "tokens"."""
    found = {}
    for counted, more in (("requests", quirks.REQUEST_LIMIT_HEADERS), ("tokens", ())):
        for names in (*quirks.LIMIT_HEADERS, *more):
            limit, remaining, reset = (headers.get(name.format(counted), "") for name in names)
            left, seconds = _number(remaining), seconds_until(reset)
            if left is not None and seconds is not None:
                found[counted] = StatedLimit(_number(limit) or None, left, seconds)
                break
    return found


def read_retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds = _number(headers.get("retry-after-ms", ""))
    if milliseconds is not None:
        return milliseconds / 1000
    return seconds_until(headers.get("retry-after", ""))


def seconds_until(text: str) -> float | None:
    """Reads seconds, a span such as `6m0s`, and a moment in any of its usual spellings."""
    if not 0 < len(text) <= 40:
        return None
    if (number := _number(text)) is not None:
        if number < _EPOCH:
            return number
        return max((number / 1000 if number > 1000 * _EPOCH else number) - time.time(), 0)
    with contextlib.suppress(UsageError):
        return parse_duration(text)
    for read in (datetime.fromisoformat, email.utils.parsedate_to_datetime):
        with contextlib.suppress(ValueError, OverflowError):
            return max(read(text).timestamp() - time.time(), 0)
    return None


def _number(text: str) -> float | None:
    """A negative number gives None, since some servers send -1 for no limit."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
