"""What a headless run ends with: the answers, the totals, each model's score and the way on."""

from collections import Counter
from collections.abc import Sequence

from sandtower.cli import output
from sandtower.cli.listing import describe_grade, show_with_grades
from sandtower.cli.table import show_table
from sandtower.core.batch_summary import ModelScore
from sandtower.core.batches import count_grades, describe_counts
from sandtower.core.causes.remedies import trouble_of
from sandtower.core.groups import group_tasks
from sandtower.core.scores import describe_gaps, score_cells, score_models
from sandtower.core.state import Task, total_usage
from sandtower.core.text import clip
from sandtower.core.units import format_cost, format_count, format_duration, plural

# Failures that a resume gets past with nothing changed in the task.
_MENDED_OUTSIDE = (
    *("model_auth", "model_quota", "model_rate_limit"),
    *("model_server", "model_timeout", "model_unreachable"),
)
_ANSWER_AMONG_MANY = 1000  # bytes


def show_answers(tasks: Sequence[Task]) -> None:
    rows = []
    for task in tasks:
        spent = (format_duration(task.worked), format_count(task.tokens), format_cost(task.cost))
        ending = task.answer or task.error or ""
        if len(tasks) > 1:
            ending = clip(ending, _ANSWER_AMONG_MANY)
        if task.grade in ("failed", "error"):
            ending += f"\n({describe_grade(task)})"
        rows.append((task.name, task.state, *spent, ending))
    show_with_grades(("TASK", "STATE", ">TIME", ">TOKENS", ">COST", "ANSWER"), rows, tasks)
    if len(tasks) > 1:
        output.show(f"\n{_totals(tasks)}")
    if any(task.spec.trial and task.grade for task in tasks):
        show_scores(score_models(tasks))
    _point_to_trouble(tasks)


def show_scores(scores: Sequence[ModelScore]) -> None:
    cells = [score_cells(score) for score in scores]
    output.show()
    show_table([title.upper() for title in cells[0]], [list(row.values()) for row in cells])
    for gaps in filter(None, map(describe_gaps, scores)):
        output.show(gaps)


def _point_to_trouble(tasks: Sequence[Task]) -> None:
    groups = [group for group in group_tasks(tasks) if group.kind != "interrupted"]
    if groups and len(tasks) == 1 and (trouble := trouble_of(tasks[0])):
        output.note(f"It {trouble.said_of(1)}. See `sandtower why {tasks[0].id}`.")
    elif groups:
        batches = {task.batch for task in tasks}
        command = f"sandtower batches {batches.pop()}" if len(batches) == 1 else "sandtower batches"
        output.note(f"{', '.join(group.headline for group in groups)}. See `{command}`.")
    failed = (task for task in tasks if task.error_code in _MENDED_OUTSIDE)
    for batch in dict.fromkeys(task.batch for task in failed):
        output.note(f"`sandtower resume --batch {batch}` tries the failed tasks again.")


def _totals(tasks: Sequence[Task]) -> str:
    counts = describe_counts(Counter(task.state for task in tasks).items())
    if grades := count_grades(tasks):
        counts += f". Grades: {describe_counts(grades.items())}"
    tokens, cost = total_usage(tasks)
    spent = f"Tokens {format_count(tokens)}, cost {format_cost(cost)}."
    return f"{plural(len(tasks), 'task')}: {counts}. {spent}"
