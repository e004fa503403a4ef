"""What the operator can do to a whole batch, or to one of its groups."""

from collections.abc import Callable

from sandtower.client.credentials import credentials_to_revive
from sandtower.client.whole import whole_tasks
from sandtower.core.batch_summary import BatchSummary, Group
from sandtower.core.batches import describe_counts
from sandtower.core.causes.remedies import trouble_of
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.ui.dialogs.dialog import LineField
from sandtower.ui.dialogs.picker import Choice
from sandtower.ui.draw.line import Span
from sandtower.ui.draw.rows import Listing, Row
from sandtower.ui.draw.tasks import clock_time, short_name
from sandtower.ui.flows import forms, results
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.flows.operations import (
    credentials_to_hear,
    listed,
    name_of,
    opens_the_network,
    report,
)

_BATCHES_OFFERED = 50
_QUESTION_SHOWN = 400  # characters, from the end of the answer that asks it
# What the key for the remedy does to a group for which the supervisor has none.
_NEXT_STEPS = {
    "wrong": "retry on another model",
    "unchecked": "check again",
    "question": "answer each",
}


def next_step(group: Group) -> str:
    return group.remedy or _NEXT_STEPS.get(group.kind, "read the advice")


async def set_going(
    ui: FlowContext, group: Group, tasks: list[Task], afterwards: Callable[[], None]
) -> None:
    """Take the group's `next_step`. `afterwards` is called unless the operator backs out."""
    if not tasks:
        raise SandtowerError("The tasks of this group have gone.")
    if group.remedy:
        done = await _apply_remedy(ui, group, group.remedy, tasks)
    elif group.kind == "wrong":
        done = await forms.change_model(ui, tasks, "retry")
    elif group.kind == "unchecked":
        done = await results.check(ui, tasks)
    elif group.kind == "question":
        done = await _answer_each(ui, tasks)
    else:
        await _advise(ui, group, tasks[0])
        done = False
    if done:
        afterwards()


async def _apply_remedy(ui: FlowContext, group: Group, remedy: str, tasks: list[Task]) -> bool:
    found = credentials_to_revive(*tasks)
    if group.loosens:
        effect = "This raises a limit for the rest of the work."
        if group.kind == "network":
            effect = opens_the_network(tasks)
        parts = [f"Remedy: {remedy}.", effect, "", listed(tasks)]
        if not await ui.confirm(group.headline, parts, "apply it and go on"):
            return False
    ids = tuple(task.id for task in tasks)
    applied = await ui.link.call(cmd.ApplyRemedy(tasks=ids, remedy=remedy, credentials=found))
    report(ui, "Set", applied, f" going: {remedy}.", tasks)
    return bool(applied.tasks)


async def _answer_each(ui: FlowContext, tasks: list[Task]) -> bool:
    for number, task in enumerate(tasks, 1):
        place = f" ({number} of {len(tasks)})" if len(tasks) > 1 else ""
        if not await _answer(ui, task, f"Answer {short_name(task, 40)}{place}"):
            return False
    return True


async def _answer(ui: FlowContext, task: Task, heading: str) -> bool:
    found = credentials_to_hear([task])

    async def send(values: dict[str, str]) -> str:
        if "answer" not in values:
            raise UsageError("Write your answer.")
        await ui.link.call(cmd.Say(task=task.id, text=values["answer"], credentials=found))
        return f"Answered {name_of([task])}."

    (whole,) = await whole_tasks(ui.link.connection, [task])
    asked = whole.answer or ""
    if len(asked) > _QUESTION_SHOWN:
        asked = f"…{asked[-_QUESTION_SHOWN:]}"
    preface = [
        [Span(one_line(task.spec.prompt, 150), "dim")],
        [Span(one_line(asked, 2 * _QUESTION_SHOWN))],
    ]
    return await ui.form(heading, {"answer": LineField()}, send, "send", preface)


async def _advise(ui: FlowContext, group: Group, first: Task) -> None:
    if (trouble := trouble_of(first)) is None:
        raise SandtowerError(f"{name_of([first])} has moved on, and needs no advice now.")
    advice = Listing(ui.link.adviser.word(trouble.advice), words=True)
    keys = ui.state.keymap.hints(("say", "resume", "retry", "other_model", "dismiss_tasks"))
    on_all = [
        Row(),
        Row([Span("Once this is closed, these keys act on the whole group:", "dim")]),
        Row(keys),
        Row(),
    ]
    await ui.show(group.headline, [[Row()], advice, on_all], 76)


async def choose_batch(ui: FlowContext, chosen: Callable[[str], None]) -> None:
    batches = await ui.link.call(cmd.ListBatches(limit=_BATCHES_OFFERED))
    if batch := await ui.pick("Batches, newest first", [_choice(one) for one in batches[::-1]]):
        chosen(batch)


def _choice(batch: BatchSummary) -> Choice[str]:
    size = plural(batch.tasks, "task")
    if batch.ended < batch.tasks:
        size = f"{batch.ended:,} of {batch.tasks:,} ended"
    troubled = sum(len(group.tasks) for group in batch.groups)
    counts = (("passed", batch.grades.get("passed", 0)), ("to triage", troubled))
    note = ", ".join(filter(None, (size, describe_counts(c for c in counts if c[1]))))
    label = f"{batch.id}  {clock_time(batch.created)}  {one_line(batch.name, 40)}"
    return Choice(batch.id, label, note)


async def export_batch(ui: FlowContext, batch: str) -> None:
    select = cmd.Selection(batch=batch, latest=True)
    await forms.export(ui, await ui.link.call(cmd.ListTasks(select=select)), batch)


async def prune_batch(ui: FlowContext, batch: str, gone: Callable[[], None]) -> None:
    """All its retries go with it. `gone` is called if nothing of it is left."""
    plan = await results.prune_selected(ui, cmd.Selection(batch=batch), f"batch {batch}")
    if plan and not plan.warnings:
        gone()
