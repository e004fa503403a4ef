"""Running a waiting block in a throwaway copy of its task's files. The task learns nothing."""

import asyncio
import contextlib
from collections import Counter

from sandtower.core.analysis.session import NeededBlocks, SessionReader
from sandtower.core.blocks import Code, Execution, name_cause
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import BackendUnavailable, SandtowerError
from sandtower.core.hints import hints_of
from sandtower.core.policy import forbidden
from sandtower.core.rehearsal import (
    Effect,
    Rehearsal,
    Replay,
    differences,
    reach_warnings,
    replay_warnings,
)
from sandtower.core.requests import Request
from sandtower.core.state import Task
from sandtower.core.text import clip, one_line, well_formed
from sandtower.core.tools import has_tools
from sandtower.core.units import KIB
from sandtower.sandbox.live import Sandbox
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.supervisor.task.live import LiveTask
from sandtower.workspace.effects import effects_between
from sandtower.workspace.restoring import restore, same_files
from sandtower.workspace.store import Store

_OUTPUT = 16 * KIB
_STOPPED = "It stopped early, and the real run may go further."
_LEFT_RUNNING = "It left processes running, and in the real run they may change more."
_NO_TOOLS = "The real run can call host tools, which this does not show."
_NOT_RESTORED = "The replay changed files that could not all be put back, so it began from others."


async def rehearse(services: Services, live: LiveTask, request: Request, by: str) -> Rehearsal:
    """Its sandbox is gone when this returns or is cancelled."""
    backend = await services.link.reach()
    image = await services.link.image(backend, services.ledger.task(live.id))
    with services.store.holding() as store:
        snapshot = await live.snapshot(store)
        store.keep(snapshot)
        task = services.ledger.task(live.id).model_copy(update={"snapshot": snapshot})
        async with SandboxLease.throwaway(services, backend, image, task) as lease:
            return await _RehearsalRun(services, store, task, lease).play(live, request, by)


class _RehearsalRun:
    """One rehearsal's sandbox, and the doubts that come up in it."""

    def __init__(self, services: Services, store: Store, task: Task, lease: SandboxLease) -> None:
        self._approvals = services.approvals
        self._rehearsals = services.rehearsals
        self._store = store
        self._task = task
        self._lease = lease
        self._before = task.snapshot  # the files that the block finds
        self._warnings: list[str] = []

    async def play(self, live: LiveTask, request: Request, by: str) -> Rehearsal:
        assert request.language
        spec, sandbox = self._task.spec, await self._lease.ready()
        sandbox.masked |= live.credentials.secrets_of(spec.sandbox)  # which its files may hold
        self._lease.note_code_runs()
        if self._task.unsaved:
            self._warn("Its copy lacks some of the task's files.", self._task.unsaved)
        hints = {hint.kind for hint in await asyncio.to_thread(hints_of, request)}
        self._warnings += reach_warnings(spec, request.content, hints)
        if has_tools(spec):
            await sandbox.offer_tools(None)
            self._warnings.append(_NO_TOOLS)
        replay = None
        if spec.sandbox.kernel and request.language == "python":
            replay = await self._replay(sandbox, await live.blocks_needed_by(request.content))
            self._warnings += replay_warnings(replay)
        code, timeout = (
            Code(language=request.language, code=request.content),
            spec.budget.block_timeout,
        )
        await self._rehearsals.require_allowed(request)  # A rule may have come meanwhile.
        execution = await sandbox.run(code, Stopwatch(timeout))
        effects = await self._effects(sandbox)
        return Rehearsal(
            by=by,
            outcome=execution.outcome,
            exit_code=execution.exit_code,
            seconds=execution.seconds,
            output=self._output(execution),
            effects=None if effects is None else tuple(effects),
            warnings=(*([] if execution.outcome == "ok" else [_STOPPED]), *self._warnings),
            differences=tuple(differences(spec, replay, live.code_has_run)),
            replay=replay,
        )

    async def _replay(self, sandbox: Sandbox, needed: NeededBlocks) -> Replay:
        """Rebuild the kernel's variables, within one block's timeout in all."""
        blocks = needed.finished
        drafts = [
            self._approvals.draft(self._task.id, "code", block.code, "python") for block in blocks
        ]
        denials = await self._approvals.judge(forbidden, await asyncio.to_thread(_as_read, drafts))
        clock = Stopwatch(self._task.spec.budget.block_timeout)
        counts: Counter[str] = Counter(unfinished=needed.unfinished)
        files = self._task.snapshot
        for block, denial in zip(blocks, denials, strict=True):
            if denial:
                counts["denied"] += 1
            elif clock.elapsed >= clock.limit:
                counts["late"] += 1
            else:
                # Its input may have been moved or overwritten since.
                if (wanted := block.files or self._task.snapshot) != files:
                    files = wanted
                    await self._put_back(sandbox, wanted)
                execution = await sandbox.run(Code(language="python", code=block.code), clock)
                counts.update(ran=1, failed=execution.outcome != "ok")
        if counts["ran"]:
            await self._undo_replay(sandbox)
        return Replay(**counts)

    async def _undo_replay(self, sandbox: Sandbox) -> None:
        """Whatever cannot be undone counts as there before the block, and never as its effect."""
        for pid in await _strays(sandbox):
            with contextlib.suppress(SandtowerError):  # it has ended meanwhile
                await sandbox.signal(pid, "KILL")
        if not await self._put_back(sandbox, self._task.snapshot):
            self._warnings.append(_NOT_RESTORED)

    async def _put_back(self, sandbox: Sandbox, wanted: str) -> bool:
        """Whether the workspace now has exactly the files of that snapshot."""
        self._before = await self._capture()
        if await asyncio.to_thread(same_files, self._store, self._before, wanted):
            return True
        await restore(sandbox, self._store, self._before, wanted)
        self._before = await self._capture()
        return await asyncio.to_thread(same_files, self._store, self._before, wanted)

    async def _effects(self, sandbox: Sandbox) -> list[Effect] | None:
        try:
            if await _strays(sandbox):
                self._warnings.append(_LEFT_RUNNING)
            files = await self._lease.capture(self._store, self._before, last=True)
        except BackendUnavailable:
            raise
        except SandtowerError as error:
            self._warn("Its files could not be read afterwards.", str(error))
            return None
        if left_out := files.stored.warnings:
            self._warn("Not all of its files could be read afterwards.", " ".join(left_out))
        return await asyncio.to_thread(
            effects_between, self._store, self._before, files.stored.snapshot, self._task.inputs
        )

    async def _capture(self) -> str:
        return (await self._lease.capture(self._store, self._before)).stored.snapshot

    def _output(self, execution: Execution) -> str:
        spec = self._task.spec
        output = clip(execution.output, _OUTPUT, execution.dropped)
        if execution.outcome in ("ok", "error"):
            return output
        cause = name_cause(execution, spec.sandbox, spec.budget.block_timeout)
        return f"{output.rstrip()}\n{cause}".lstrip("\n")

    def _warn(self, warning: str, cause: str) -> None:
        self._warnings.append(f"{warning} {one_line(well_formed(cause), 400)}")


def _as_read(drafts: list[Request]) -> list[Request]:
    """Each is read in the light of those before it, as rules need."""
    session, requests = SessionReader(), []
    for draft in drafts:
        requests.append(draft.model_copy(update={"usage": session.read(draft.content)}))
        session.remember(draft.content, finished=True)
    return requests


async def _strays(sandbox: Sandbox) -> list[int]:
    """The processes that blocks have left running."""
    processes = await sandbox.processes()
    return [one.pid for one in processes if one.role == "background" and one.state != "Z"]
