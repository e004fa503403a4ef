"""A sandbox's use of resources over time, as inline SVG."""

from collections.abc import Callable, Iterator

from sandtower.core.readings import Sample
from sandtower.core.state import Task
from sandtower.core.units import format_duration, format_percent, format_size
from sandtower.reports.markup import Markup, tag

_WIDTH, _HEIGHT, _HEADROOM = 240, 64, 1.15


def plots(task: Task, samples: list[Sample]) -> Iterator[Markup]:
    """One small plot for each figure that was sampled, scaled to its own peak."""
    limits, peaks = task.spec.sandbox, task.peaks
    figures: list[tuple[str, str, float, Callable[[float], str]]] = [
        ("CPU", "cpu", limits.cpus * 100, format_percent),
        ("Memory", "memory", limits.memory, format_size),
        ("Processes", "pids", limits.pids, "{:.0f}".format),
        ("Workspace", "disk", limits.workspace, format_size),
    ]
    for name, field, limit, show in figures:
        points = [(s.at, value) for s in samples if (value := getattr(s, field)) is not None]
        if points:
            peak = max(getattr(peaks, field), *(value for _, value in points))
            caption = f"peak {show(peak)} of {show(limit)}"
            span = format_duration(points[-1][0] - points[0][0])
            yield tag(
                "figure",
                tag("figcaption", tag("b", name), tag("span", caption)),
                _line(points, peak, f"{name}, {caption}"),
                tag("div", tag("span", "0s"), tag("span", span), class_="axis"),
            )


def _line(points: list[tuple[float, float]], peak: float, label: str) -> Markup:
    start, span = points[0][0], points[-1][0] - points[0][0]
    if span <= 0:
        points, span = [(start, points[0][1]), (start + 1, points[-1][1])], 1
    scale = (_HEIGHT - 1) / (peak * _HEADROOM or 1)
    line = " ".join(
        f"{(at - start) / span * _WIDTH:.1f},{_HEIGHT - 1 - value * scale:.1f}"
        for at, value in points
    )
    return tag(
        "svg",
        tag("polygon", points=f"0,{_HEIGHT} {line} {_WIDTH},{_HEIGHT}"),
        tag("polyline", points=line),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=label,
    )
