"""Sizes, durations and counts, read from and written for people."""

import math
import re

from sandtower.core.errors import UsageError

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)"
_SIZE = re.compile(_NUMBER + r"\s*(?:([kmgt])(?:i?b|i)?|b|bytes?)?", re.IGNORECASE)
_SPAN = re.compile(_NUMBER + r"\s*([a-z]*)\s*", re.IGNORECASE)
_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for name in names.split()
}


def parse_size(text: str) -> int:
    """Bytes in `512m`, `512MB` or `1.5g`. Units are powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is not a size. Write it like 512m or 1.5g.")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * KIB**power)


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `5m` or `1h30m`. A bare number is seconds."""
    stripped = text.strip()
    if re.fullmatch(_NUMBER, stripped):
        return float(stripped)
    spans = list(_SPAN.finditer(stripped))
    whole = spans and "".join(span[0] for span in spans) == stripped
    if not whole or any(span[2].lower() not in _SECONDS for span in spans):
        raise UsageError(f"{text!r} is not a duration. Write it like 90s, 5m or 1h30m.")
    return sum(float(span[1]) * _SECONDS[span[2].lower()] for span in spans)


def format_size(size: float) -> str:
    """`41M`, `1.5G`: short enough for a column, and readable by `parse_size`."""
    if size < KIB:
        return f"{size:.0f}B"
    power = min(int(math.log2(size * KIB / (KIB - 0.5))) // 10, 4)  # what rounds to 1024M is 1G
    return _short(size / KIB**power) + "KMGT"[power - 1]


def format_count(count: int | None) -> str:
    if count is None:
        return "unknown"
    if count < 1000:
        return str(count)
    return _short(count / 1e3) + "k" if count < 999_500 else _short(count / 1e6) + "M"


def format_percent(percent: float) -> str:
    return f"{percent:.0f}%"


def format_duration(seconds: float) -> str:
    """`0.8s`, `90s`, `5m`, `1.5h`: one unit, for limits and ages."""
    for unit, length, least in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 2)):
        if seconds >= length * least:
            return _short(seconds / length) + unit
    return _short(max(seconds, 0)) + "s"


def format_clock(seconds: float) -> str:
    """`0:12`, `1:02:03`: for times that tick while the operator watches."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def format_cost(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.00005:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:.2f}"


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.1f}".removesuffix(".0")
