"""The tasks that need an operator, grouped by what went wrong and by its remedy."""

from collections import defaultdict
from collections.abc import Iterable

from sandtower.core.batch_summary import Group
from sandtower.core.causes.remedies import Trouble, trouble_of
from sandtower.core.state import Task


def needs_attention(task: Task) -> bool:
    return not task.dismissed and trouble_of(task) is not None


def group_tasks(tasks: Iterable[Task]) -> list[Group]:
    """The largest first. A task is in one group at most, that of its first cause."""
    alike: dict[tuple[str, str | None], list[tuple[Task, Trouble]]] = defaultdict(list)
    for task in tasks:
        if not task.dismissed and (trouble := trouble_of(task)):
            alike[trouble.happened, trouble.remedy].append((task, trouble))
    return sorted(map(_group, alike.values()), key=lambda group: -len(group.tasks))


def _group(members: list[tuple[Task, Trouble]]) -> Group:
    _, first = members[0]
    return Group(
        kind=first.kind,
        headline=f"{len(members):,} {first.said_of(len(members))}",
        remedy=first.remedy,
        loosens=any(trouble.fix and trouble.fix.adjust for _, trouble in members),
        advice=str(first.advice),
        tasks=tuple(task.id for task, _ in members),
    )
