"""How a batch stands, together with its retries: progress, cost, grades and what went wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from sandtower.core.batch_summary import BatchSummary
from sandtower.core.events import Grade
from sandtower.core.groups import group_tasks
from sandtower.core.scores import score_models
from sandtower.core.state import GRADES, Task, total_usage

_ENDINGS_FOR_A_PACE = 3


def describe_counts(counts: Iterable[tuple[str, int]]) -> str:
    """Such as "17 passed, 3 failed"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts)


def describe_batch(batch: BatchSummary) -> str:
    """Such as "20 of 20 ended; graded 17 passed, 3 failed; 3 got it wrong"."""
    groups = ", ".join(group.headline for group in batch.groups)
    grades = describe_counts(batch.grades.items())
    parts = (batch.describe_progress(), grades and f"graded {grades}", groups)
    return "; ".join(filter(None, parts))


def count_grades(tasks: Iterable[Task]) -> dict[Grade, int]:
    counts = Counter(task.grade for task in tasks)
    return {grade: counts[grade] for grade in GRADES if counts[grade]}


def latest_results(tasks: Iterable[Task]) -> list[Task]:
    """Given oldest first. A retry takes the place of what it retries, unless it was killed."""
    latest: dict[str, Task] = {}
    for task in tasks:
        if task.state != "killed" or task.first_try not in latest:
            latest[task.first_try] = task
    return list(latest.values())


def summarise_batch(tasks: Sequence[Task], now: float) -> BatchSummary:
    """`tasks` are a batch and its retries, oldest first."""
    latest = latest_results(tasks)
    tokens, cost = total_usage(tasks)
    return BatchSummary(
        id=tasks[0].batch,
        name=tasks[0].name,
        created=tasks[0].created,
        tasks=len(latest),
        ended=sum(task.ended for task in latest),
        retries=len(tasks) - len(latest),
        seconds_left=seconds_left(latest, now),
        states=Counter(task.state for task in latest),
        grades=count_grades(latest),
        causes=Counter(cause for task in latest for cause in task.causes),
        groups=group_tasks(latest),
        models=score_models(tasks),
        tokens=tokens,
        cost=cost,
    )


def seconds_left(tasks: Sequence[Task], now: float) -> float | None:
    """An estimate from the tasks that have finished. People are not foreseen."""
    going = [task for task in tasks if not task.ended and task.state not in ("paused", "waiting")]
    finished = [task for task in tasks if task.state in ("done", "failed")]
    if not going or not finished:
        return None
    queued = [task for task in going if task.state == "queued"]
    began = min((task.since for task in queued), default=now)
    endings = sum(task.since > began for task in finished)
    if endings >= _ENDINGS_FOR_A_PACE:  # which takes in slots, rate limits and a crowded host
        return len(going) * (now - began) / endings
    usual = fmean(task.worked for task in finished)
    begun = [task.worked + now - task.since for task in going if task.state != "queued"]
    rest = max(usual - min(begun, default=usual), 0.0)
    return rest + usual * len(queued) / max(len(begun), 1)
