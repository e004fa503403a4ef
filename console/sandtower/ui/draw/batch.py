"""How a batch stands, in a few lines."""

from sandtower.core.batch_summary import BatchSummary, ModelScore
from sandtower.core.batches import describe_counts
from sandtower.core.scores import describe_gaps, score_cells
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, plural
from sandtower.ui.draw.line import Line, Span, elide, fit, join, measure
from sandtower.ui.draw.meters import gauge
from sandtower.ui.draw.tasks import grade_counts

_FIRST_TO_GO = ("questions", "cost")  # of the models' columns, on a narrow screen
_LEAST_FOR_A_MODEL = 14


def progress_lines(summary: BatchSummary, width: int) -> list[Line]:
    bar = gauge(summary.ended, summary.tasks, 10 if width < 100 else 24, "accent")
    cost = "cost unknown" if summary.cost is None else format_cost(summary.cost)
    facts = [
        summary.describe_progress(),
        plural(summary.retries, "retry", "retries") if summary.retries else "",
        cost,
        "" if summary.tokens is None else f"{format_count(summary.tokens)} tokens",
    ]
    progress = [*bar, Span(" "), *join(([Span(fact)] for fact in facts if fact), " · ")]
    states = [Span(describe_counts(summary.states.items()), "dim")]
    counts = join([grade_counts(summary.grades), states], " · ")
    if measure(progress) + measure(counts) + 4 <= width:
        return [join([progress, counts], "    ")]
    return [progress, counts]


def model_lines(scores: list[ModelScore], width: int) -> list[Line]:
    """A heading and a row for each model, and then what their figures leave out."""
    if not any(score.judged for score in scores):
        return []
    rows = [score_cells(score) for score in scores]
    sizes = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    longest = sizes.pop("model")

    def room() -> int:
        return width - sum(size + 2 for size in sizes.values())

    for title in _FIRST_TO_GO:
        if room() < min(longest, _LEAST_FOR_A_MODEL):
            del sizes[title]
    for_model = max(min(longest, room()), 6)

    def line(cells: dict[str, str], ink: str) -> Line:
        model = fit(elide([Span(one_line(cells["model"]), ink)], for_model), for_model)
        figures = (fit([Span(cells[title], ink)], size, True) for title, size in sizes.items())
        return join([model, *figures])

    titles = {title: title.upper().replace("@K", "@k") for title in rows[0]}
    gaps = [[Span(one_line(gap), "dim")] for gap in map(describe_gaps, scores) if gap]
    return [line(titles, "dim"), *(line(row, "") for row in rows), *gaps]
