"""Figures against their limits."""

from collections.abc import Sequence

from sandtower.ui.draw.line import Line, Span

_BARS = "▁▂▃▄▅▆▇█"


def pressure(used: float, limit: float) -> str:
    """The ink for a figure that is near its limit."""
    share = used / limit if limit else 0.0
    return "bad" if share >= 0.95 else "bold" if share >= 0.8 else ""


def sparkline(values: Sequence[float], limit: float, width: int, ink: str) -> Line:
    """The latest values, newest at the right, each as a share of `limit`."""
    shown = values[-width:] if width > 0 else []
    top = len(_BARS) - 1
    bars = "".join(_BARS[min(max(round(value / limit * top), 0), top)] for value in shown)
    return [Span("▁" * (width - len(bars)), "faint"), Span(bars, ink)]


def gauge(used: float, limit: float, width: int, ink: str = "") -> Line:
    """Unless it is given an ink, it warns as it fills."""
    filled = min(round(used / limit * width), width) if limit else 0
    ink = ink or pressure(used, limit) or "accent"
    return [Span("━" * filled, ink), Span("─" * (width - filled), "faint")]
