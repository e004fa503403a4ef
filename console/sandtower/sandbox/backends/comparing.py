"""Comparing what was asked for with what was found, for any back end's receipt."""

from collections.abc import Iterable

from sandtower.core.readings import Check
from sandtower.core.units import KIB, format_size

LARGEST_PAGE = 64 * KIB


def compare(setting: str, expected: str, *views: str | None) -> Check:
    """Every view that can be had must agree. One that cannot is None."""
    seen = [view for view in views if view is not None]
    if not seen:
        return Check(setting=setting, expected=expected, found="unavailable", ok=None)
    found = next((view for view in seen if view != expected), expected)
    return Check(setting=setting, expected=expected, found=found, ok=found == expected)


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"


def size_found(found: float, wanted: int) -> str:
    """The kernel rounds to whole pages. Any other difference must show, however small."""
    if not 0 <= found < 1 << 60:
        return "unlimited"
    if wanted and abs(found - wanted) < LARGEST_PAGE:
        return format_size(wanted)
    return (
        f"{found:,.0f} bytes" if format_size(found) == format_size(wanted) else format_size(found)
    )


def count_found(found: float) -> str:
    return "unlimited" if found < 0 else f"{found:.10g}"
