"""Grading a task's result. Its check runs in a sandbox of its own, which the task never sees."""

import asyncio
import math
import shlex
from collections.abc import Callable, Mapping

from sandtower.core import events as ev
from sandtower.core.blocks import Block, Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.grades import check_error, combined, grade_answer, grade_check
from sandtower.core.state import Task
from sandtower.core.text import clip, one_line, well_formed
from sandtower.core.tools import has_tools
from sandtower.core.units import MIB
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.live import Sandbox
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.workspace.overlay import ANSWER_FILE, store_check_workspace
from sandtower.workspace.store import Store
from sandtower.workspace.tree import Tree

OnOutput = Callable[[str], None] | None

_MISUSE = 2  # a shell's exit status for a syntax error, and for much else


async def grade_result(
    services: Services,
    task: Task,
    answer: str,
    secrets: Mapping[str, str] = {},
    on_output: OnOutput = None,
) -> ev.Graded:
    """For a task whose grading is given. Journals its check, and leaves the grade to the caller.

    The check is not given `secrets`, but the task's files may hold them, so they are masked.
    """
    grades = await asyncio.to_thread(grade_answer, task.spec.grading, answer)
    if command := task.spec.grading.check:
        try:
            grades.append(await _check(services, task, command, answer, secrets, on_output))
        except SandtowerError as error:
            grades.append(check_error(one_line(well_formed(str(error)), 400)))
    return combined(grades).model_copy(update={"task": task.id})


async def _check(
    services: Services,
    task: Task,
    command: str,
    answer: str,
    secrets: Mapping[str, str],
    on_output: OnOutput,
) -> ev.Graded:
    decided = await services.approvals.record_own(task.id, command, "--check")
    if decided.decision != "approved":
        return check_error(decided.reason)
    code, timeout = Code(language="sh", code=command), task.spec.grading.check_timeout
    backend = await services.link.reach()
    image = await services.link.image(backend, task)
    with services.store.holding() as store:
        store.keep(task.snapshot)
        prepared = await asyncio.to_thread(_as_checked, store, task, answer)
        async with SandboxLease.throwaway(services, backend, image, prepared) as lease:
            sandbox = await lease.ready()
            if has_tools(task.spec):  # so that the task's modules can be imported
                await sandbox.offer_tools(None)
            sandbox.masked |= secrets
            sandbox.environment["SANDTOWER_ANSWER_FILE"] = f"{WORKSPACE}/{ANSWER_FILE}"
            execution = await sandbox.run(code, Stopwatch(timeout), on_output)
            services.ledger.emit(await _checked(store, task, decided, code, execution))
            if execution.exit_code == _MISUSE and not await _parses(sandbox, command):
                return check_error(f"It is no shell command: {one_line(execution.output)}")
    return grade_check(execution, timeout)


def _as_checked(store: Store, task: Task, answer: str) -> Task:
    """The task with the check's files in its workspace, and with room for them."""
    snapshot = store_check_workspace(store, task.snapshot, task.check_files, answer)
    store.keep(snapshot)
    own = store.entries(task.check_files) if task.check_files else []
    more = MIB * math.ceil((Tree(own).room + len(answer.encode())) / MIB)
    sandbox = task.spec.sandbox
    sizes = {"workspace": sandbox.workspace + more, "memory": sandbox.memory + more}
    sandbox = sandbox.model_copy(update={**sizes, "kernel": False})
    spec = task.spec.model_copy(update={"sandbox": sandbox})
    return task.model_copy(update={"snapshot": snapshot, "spec": spec})


async def _checked(
    store: Store, task: Task, decided: ev.Decided, code: Code, execution: Execution
) -> ev.Checked:
    output = clip(execution.output, task.spec.limits.model_output, execution.dropped)
    is_whole = output == execution.output
    block = Block(
        **code.model_dump(), outcome=execution.outcome, exit_code=execution.exit_code, output=output
    )
    return ev.Checked(
        task=task.id,
        request=decided.request,
        block=block,
        seconds=execution.seconds,
        log=None if is_whole else await asyncio.to_thread(store.put_text, execution.output),
        lines=execution.lines,
    )


async def _parses(sandbox: Sandbox, command: str) -> bool:
    """Reads the command, and runs none of it."""
    reading = Code(language="sh", code=f'"${{BASH:-sh}}" -n -c {shlex.quote(command)}')
    return (await sandbox.run(reading, Stopwatch(30))).exit_code != _MISUSE
