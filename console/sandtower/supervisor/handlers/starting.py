"""Commands that put tasks in the queue: submit, resume, retry and fork."""

import asyncio
import functools
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sandtower.core import events as ev
from sandtower.core.budgets import overspent
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.names import name_tasks
from sandtower.core.outside import require_team
from sandtower.core.readings import Peaks
from sandtower.core.spec import Adjustment, Credentials, TaskSpec
from sandtower.core.state import Task
from sandtower.core.units import format_size
from sandtower.models.address import address_of
from sandtower.protocol import commands as cmd
from sandtower.settings.adjust import adjusted, describe
from sandtower.settings.environment import require_key
from sandtower.supervisor import loader
from sandtower.supervisor.handlers.caller import Caller
from sandtower.supervisor.journal import checkpoints, events, tasks
from sandtower.supervisor.journal.journal import Change
from sandtower.workspace.fitting import Capacity
from sandtower.workspace.overlay import store_all_check_files
from sandtower.workspace.store import Store, Stored, inputs_of


class Comeback(NamedTuple):
    """An ended task that is to go on, with what changes and what its team is told."""

    task: Task
    change: Adjustment
    message: str | None = None


async def on_submit(caller: Caller, command: cmd.Submit) -> cmd.Outcome:
    if any(spec.outside for spec in command.specs):
        raise UsageError("A task that is driven from outside is started by its own program.")
    return await start_batch(caller, command)


async def start_batch(
    caller: Caller, command: cmd.Submit, contents: str | None = None
) -> cmd.Outcome:
    """With `contents`, the tasks begin with what that folder holds, in place of any inputs."""
    specs = command.specs
    with caller.services.store.holding() as store:
        stored = await asyncio.to_thread(_store_inputs, store, specs, contents)
        check_files = await asyncio.to_thread(store_all_check_files, store, specs)
        names = await asyncio.to_thread(name_tasks, specs)
        await admit(caller, specs, command.credentials, command.cost_budget)
        batch = _new_batch()
        submitted = [
            ev.Submitted(
                task=task,
                batch=batch,
                name=name,
                spec=spec,
                inputs=inputs.snapshot,
                parallel=command.parallel,
                batch_cost_budget=command.cost_budget,
            )
            for task, name, spec, inputs in zip(
                _new_ids(caller), names, specs, stored, strict=False
            )
        ]
        for_checks = [
            ev.CheckFilesStored(task=event.task, snapshot=files.snapshot)
            for event, files in zip(submitted, check_files, strict=True)
            if files
        ]
        started = _start(caller, submitted, command.credentials, for_checks)
    copied = [*stored, *filter(None, check_files)]
    warnings = dict.fromkeys(warning for files in copied for warning in files.warnings)
    return cmd.Outcome(tasks=started, warnings=list(warnings))


async def on_resume(caller: Caller, command: cmd.Resume) -> cmd.Outcome:
    chosen = await caller.select(command.select)
    if not command.select.tasks:
        # What was killed on purpose comes back only when it is asked for.
        wanted = {"interrupted", "failed", *command.select.states} - {"done"}
        chosen = [task for task in chosen if task.state in wanted and not task.dismissed]
        chosen = [task for task in chosen if not task.spec.outside]
    comebacks = [Comeback(task, command.adjust) for task in chosen]
    return await bring_back(caller, comebacks, command.credentials)


async def bring_back(
    caller: Caller, comebacks: Sequence[Comeback], credentials: Credentials
) -> cmd.Outcome:
    """Queues ended tasks again, in one transaction."""
    if comebacks:
        await admit(caller, [adjusted(one.task.spec, one.change) for one in comebacks], credentials)
    resumed, problems = [], []
    revivals: list[ev.Event] = []
    spent = functools.cache(lambda batch: caller.journal.query_now(tasks.batch_cost, batch))
    for chosen, change, message in comebacks:
        task = caller.ledger.task(chosen.id)
        try:
            require_team(task, "be resumed")
            if task.state == "done" and message is None:
                raise SandtowerError(f"{task.label} is done. Use `say` to go on, or `retry`.")
            revivals += revival(task, change, spent(task.batch))
            revivals.append(caller.intervention(task, "resume", describe(change)))
            if message:
                revivals.append(caller.intervention(task, "say", message))
            resumed.append(task.id)
        except SandtowerError as error:
            problems.append(str(error))
    caller.ledger.emit(*revivals)
    queued = [caller.ledger.task(task) for task in resumed]
    caller.scheduler.enqueue(queued, credentials)
    return cmd.Outcome(tasks=queued, problems=problems)


async def on_retry(caller: Caller, command: cmd.Retry) -> cmd.Outcome:
    with caller.services.store.holding() as store:
        parents = await caller.select(command.select)
        if not command.select.tasks:
            parents = [parent for parent in parents if not parent.spec.outside] or parents
        for parent in parents:
            require_team(parent, "be retried")
            _keep_files(store, parent)
        specs = [adjusted(parent.spec, command.adjust) for parent in parents]
        await admit(caller, specs, command.credentials)
        batch = _new_batch()
        submitted = [
            _offspring(parent, task, batch, parent.name, spec, is_retry=True)
            for task, parent, spec in zip(_new_ids(caller), parents, specs, strict=False)
        ]
        more: list[ev.Event] = []
        for parent, child in zip(parents, submitted, strict=True):
            more.append(caller.intervention(parent, "retry", f"as {child.task}"))
            more += _inherited_check_files(parent, child)
        return cmd.Outcome(tasks=_start(caller, submitted, command.credentials, more))


async def on_fork(caller: Caller, command: cmd.Fork) -> cmd.Outcome:
    with caller.services.store.holding() as store:
        parent = caller.ledger.find(command.task)
        require_team(parent, "be forked")
        origin = None
        if command.turn:
            origin = await caller.journal.query_in_thread(checkpoints.load, parent.id, command.turn)
        parent = caller.ledger.task(parent.id)  # which fails if it has been pruned meanwhile
        if command.turn and origin is None:
            turns = [
                turn for turn in caller.journal.query_now(checkpoints.turns, parent.id) if turn
            ]
            known = f"{turns[0]} to {turns[-1]}, and 0" if turns else "only 0"
            raise UsageError(
                f"{parent.label} has no turn {command.turn}: it has {known}, its start."
            )
        _keep_files(store, parent)
        if origin:
            store.keep(origin.snapshot)
        spec = adjusted(parent.spec, command.adjust)
        if command.message:
            check_message(command.message, spec)
        await admit(caller, [spec], command.credentials)
        child = _offspring(
            parent, next(_new_ids(caller)), _new_batch(), f"{parent.name}-fork", spec
        )
        text = f"Forked from {parent.label} after turn {command.turn}."
        more: list[ev.Event] = [
            caller.intervention(parent, "fork", f"turn {command.turn}, as {child.task}"),
            ev.Noted(task=child.task, text=text),
            *_inherited_check_files(parent, child),
        ]
        also: Change | None = None
        if origin:
            start = replace(origin, heard=0)
            more.append(
                ev.Checkpointed(
                    task=child.task,
                    turn=start.turn,
                    snapshot=start.snapshot,
                    unsaved=caller.journal.query_now(events.unsaved_at, parent.id, start.turn),
                    worked=0,
                    peaks=Peaks(),
                )
            )
            also = functools.partial(
                checkpoints.save, task=child.task, checkpoint=start, previous=()
            )
        if command.message:
            more.append(
                ev.Intervened(
                    task=child.task, action="say", text=command.message, by=caller.hello.by
                )
            )
        return cmd.Outcome(tasks=_start(caller, [child], command.credentials, more, also))


async def admit(
    caller: Caller,
    specs: Sequence[TaskSpec],
    credentials: Credentials,
    batch_cost_budget: float | None = None,
) -> None:
    """Refuse now what could only fail later."""
    require_key(specs, credentials)
    await require_prices(specs, credentials, batch_cost_budget)
    backend = await caller.services.link.backend_for(caller.hello)
    for spec in specs:
        backend.validate(spec.sandbox)
    await caller.journal.make_room()
    if caller.scheduler.closed:
        raise SandtowerError("The supervisor is shutting down. Try again once it has gone.", "busy")


async def require_prices(
    specs: Sequence[TaskSpec],
    credentials: Credentials,
    batch_cost_budget: float | None = None,
) -> None:
    budgeted = [spec for spec in specs if spec.budget.cost_budget or batch_cost_budget]
    for model in {spec.model.model_dump_json(): spec.model for spec in budgeted}.values():
        if not await loader.knows_price(model, address_of(model, credentials)):
            raise UsageError(
                f"The price of {model.name} is unknown, so a cost budget cannot be kept. "
                "Use --token-budget, or set its price in config.toml."
            )


def check_message(text: str, spec: TaskSpec) -> None:
    if not text.strip():
        raise UsageError("The message is empty.")
    if len(text.encode()) > (limit := spec.limits.prompt):
        raise UsageError(f"The message is over {format_size(limit)}, the limit of limits.prompt.")


def revival(task: Task, change: Adjustment, spent: float) -> list[ev.Event]:
    """The events that queue an ended task again. `spent` is what its batch has cost."""
    if not task.ended:
        raise SandtowerError(f"{task.label} is {task.state} already.")
    spec = adjusted(task.spec, change)
    if error := overspent(task.model_copy(update={"spec": spec}), task.turns, task.worked, spent):
        raise SandtowerError(f"{task.label}: {error}", error.code)
    changed = [ev.SpecChanged(task=task.id, spec=spec)] if spec != task.spec else []
    return [ev.StateChanged(task=task.id, state="queued"), *changed]


def _start(
    caller: Caller,
    submitted: Sequence[ev.Submitted],
    credentials: Credentials,
    more: Sequence[ev.Event] = (),
    also: Change | None = None,
) -> list[Task]:
    caller.ledger.emit(*submitted, *more, also=also)
    started = [caller.ledger.task(event.task) for event in submitted]
    caller.scheduler.enqueue(started, credentials)
    return started


def _offspring(
    parent: Task, task: str, batch: str, name: str, spec: TaskSpec, is_retry: bool = False
) -> ev.Submitted:
    return ev.Submitted(
        task=task,
        batch=batch,
        name=name,
        spec=spec,
        inputs=parent.inputs,
        parallel=parent.parallel,
        parent=parent.id,
        original=parent.first_try if is_retry else None,
        original_batch=parent.first_batch if is_retry else None,
    )


def _keep_files(store: Store, parent: Task) -> None:
    for snapshot in filter(None, (parent.inputs, parent.check_files)):
        store.keep(snapshot)


def _inherited_check_files(parent: Task, child: ev.Submitted) -> list[ev.Event]:
    files = parent.check_files
    return [ev.CheckFilesStored(task=child.task, snapshot=files)] if files else []


def _store_inputs(store: Store, specs: Sequence[TaskSpec], contents: str | None) -> list[Stored]:
    if contents:  # whose client tells of what is left out
        stored = (store.store_contents(Path(contents), *Capacity.of(spec)) for spec in specs)
        return [Stored(files.snapshot) for files in stored]
    once = functools.cache(store.store_inputs)
    return [once(*inputs_of(spec)) for spec in specs]


def _new_ids(caller: Caller) -> Iterator[str]:
    """Each starts with a letter, so that nothing takes one for a number."""
    given = set()
    while True:
        task = secrets.choice("acdef") + secrets.token_hex(4)[1:]
        if task not in given and not caller.journal.query_now(tasks.exists, task):
            given.add(task)
            yield task


def _new_batch() -> str:
    return "b" + secrets.token_hex(4)[1:]
