"""The one owner of a live task. The scheduler, the handlers and the monitor use only this."""

import asyncio
import contextlib

from sandtower.core import events as ev
from sandtower.core.analysis.session import NeededBlocks
from sandtower.core.diagnosis import delay, flag
from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.readings import Holdup, Process, Sample
from sandtower.core.requests import Request
from sandtower.core.spec import Adjustment, Credentials
from sandtower.core.state import Task
from sandtower.core.verdicts import Observation
from sandtower.models.pace.pace import Pace
from sandtower.protocol.pushes import LiveText, Vitals
from sandtower.sandbox.api import Shell
from sandtower.sandbox.live import Sandbox
from sandtower.settings.adjust import adjusted
from sandtower.supervisor.errors import no_sandbox, shutting_down
from sandtower.supervisor.services import Services
from sandtower.supervisor.task import observe
from sandtower.supervisor.task.changes import change_events
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.life import LifeCycle
from sandtower.supervisor.task.outside import OutsideDriver
from sandtower.supervisor.task.phases import Ending, Phase
from sandtower.workspace.fitting import Capacity
from sandtower.workspace.store import Store


class LiveTask:
    """One task, from the moment it is queued until its end is journalled.

    Every method can be called in any phase. After each wait it looks at the phase again, so that
    nothing is done to a sandbox that has gone, and nothing is told of it.
    """

    def __init__(
        self, services: Services, task: Task, credentials: Credentials, pace: Pace
    ) -> None:
        self.id = task.id
        self.batch = task.batch
        self.credentials = credentials
        self.pace = pace
        self._context = TaskContext(services, task, credentials, pace)
        self._life = LifeCycle(self._context)
        self._changing = asyncio.Lock()  # held to pause, unpause, resize or start a relay

    # Its life

    @property
    def phase(self) -> Phase:
        return self._life.phase

    @property
    def closing(self) -> bool:
        return self.phase in (Phase.CLOSING, Phase.ENDED)

    @property
    def ends_processes(self) -> bool:
        """Whether whatever runs in its sandbox is being ended, as at its end."""
        attempt = self._life.attempt
        return self.closing or self.phase is Phase.GRADING or bool(attempt and attempt.has_answered)

    def take_slot(self) -> None:
        self._life.take_slot()

    async def run(self) -> None:
        """Work until the task's end is journalled. `take_slot` comes first."""
        await self._life.run()

    def end_without_slot(self) -> None:
        """It has ended with no slot, and the scheduler has journalled that."""
        self._life.finish()

    def stop(self, ending: Ending) -> None:
        self._life.stop(ending)

    def drain(self) -> None:
        """Stop now, unless that would cut a block short. Then stop when its turn is finished."""
        self._context.draining = True
        if self._context.task.state != "running" or (self.holdup and not self.has_sandbox):
            self.stop(Ending("interrupted", error=shutting_down()))

    def note_holdup(self, holdup: Holdup | None) -> None:
        self._context.activity.set_holdup(None if self.closing else holdup)
        if holdup and self._context.draining:
            self.drain()

    async def ended(self) -> None:
        await self._life.ended.wait()

    @property
    def outside(self) -> OutsideDriver:
        """What takes its program's calls. Only for a task that is driven from outside."""
        assert self._life.outside
        return self._life.outside

    # What an operator does to it

    async def set_paused(self, paused: bool, by: str) -> bool:
        """False if there was nothing to do. If anything refuses, all stays as it was."""
        activity = self._context.activity
        async with self._changing:
            if self.closing or activity.paused == paused:
                return False
            self._require_pause_ability()
            if paused and self.phase is Phase.GRADING:
                raise SandtowerError("It has answered, and its check cannot be paused.")
            with activity.held_back():  # no block may start in a container that is about to freeze
                if sandbox := await self._settled_sandbox():
                    await sandbox.set_paused(paused)
                if self.closing:
                    return False
                try:
                    activity.set_paused(paused, self._act("pause" if paused else "unpause", by))
                except SandtowerError:
                    if sandbox:
                        await sandbox.set_paused(not paused)
                    raise
                if not paused:
                    await self._open_network_given_while_paused()
        return True

    async def adjust(self, change: Adjustment, by: str) -> None:
        """New limits are journalled once the back end has accepted them, and all else at once."""
        spec = self._context.task.spec
        if adjusted(spec, change).sandbox == spec.sandbox:
            self._record(change, by)
        else:
            async with self._changing:
                await self._resize(change, by)
        if self._context.task.spec.network.mode != "none":
            async with self._changing:
                if attempt := self._life.attempt:
                    await attempt.open_network()

    def interrupt(self, by: str) -> bool:
        """End the running block, model call or tool call. False if there is none."""
        context, attempt = self._context, self._life.attempt
        if attempt is None or context.activity.paused:
            return False
        awaits_model = context.task.state in ("thinking", "running")
        if context.recent.running and attempt.sandbox:
            context.emit(self._act("interrupt", by, "the running block"))
            attempt.sandbox.interrupt()
        elif context.recent.tool or (awaits_model and not context.task.spec.outside):
            what = f"tool {context.recent.tool}" if context.recent.tool else "the model call"
            context.emit(self._act("interrupt", by, what))
            context.activity.interrupted.set()
        else:
            return False
        return True

    def say(self, text: str, by: str) -> None:
        """A model call that has yet to go is made again, with the message."""
        self._context.services.approvals.amend(self._act("say", by, text))
        self._context.activity.call_outdated.set()
        self._context.message_came.set()

    async def signal(self, pid: int, name: str) -> None:
        if self._sandbox is None:
            raise no_sandbox(self._context.task)
        await self._sandbox.signal(pid, name)

    async def open_shell(self, term: str | None) -> Shell:
        task, attempt = self._context.task, self._life.attempt
        if attempt is None or task.state == "paused":
            raise SandtowerError(f"{task.label} is {task.state}, so a shell could not run in it.")
        return await attempt.open_shell(term)

    # Looking at it

    @property
    def has_sandbox(self) -> bool:
        return self._sandbox is not None

    @property
    def holdup(self) -> Holdup | None:
        return self._context.activity.holdup

    @property
    def is_starting(self) -> bool:
        """Whether it has asked for a sandbox, or is about to, and has none yet."""
        if attempt := self._life.attempt:
            return attempt.sandbox_is_starting or not (attempt.sandbox or self.pace.troubled)
        return self.phase in (Phase.PREPARING, Phase.MOVING)

    @property
    def memory_in_use(self) -> int:
        sample = self._context.recent.sample
        return sample.memory if sample else 0

    async def with_usage(self, request: Request) -> Request:
        return await self._context.with_usage(request)

    async def blocks_needed_by(self, code: str) -> NeededBlocks:
        """The blocks that made the variables which this one uses in its kernel."""
        return await asyncio.to_thread(self._context.session.needed_by, code)

    @property
    def code_has_run(self) -> bool:
        """Whether a block or a shell has been at work in its present sandbox."""
        return bool(self._life.attempt and self._life.attempt.sandbox_is_used)

    def samples(self) -> list[Sample]:
        """Its whole history of samples, which is loaded when it takes a slot."""
        return self._context.recent.history

    def live_text(self) -> LiveText:
        return self._context.activity.live_text()

    def tick(self) -> None:
        """Keep its clocks going, as reading its vitals would."""
        self._context.activity.step.tick()
        self._context.activity.quiet.tick()

    def vitals(self) -> Vitals:
        seen, attempt = observe.glance(self._context), self._life.attempt
        return Vitals(
            sample=self._context.recent.sample,
            stuck=flag(seen),
            delay=delay(seen),
            silent=seen.silent,
            traffic=attempt.traffic() if attempt else (),
        )

    async def examine(self) -> Observation:
        return await observe.examine(self._context, self._sandbox)

    async def processes(self) -> list[Process]:
        if sandbox := self._sandbox:
            with contextlib.suppress(SandboxLost):
                return await sandbox.processes()
        return []

    async def snapshot(self, store: Store) -> str:
        """Its files as they are now, or as they were last saved if it has no sandbox."""
        if attempt := self._life.attempt:
            try:
                return await attempt.snapshot(store)
            except SandtowerError:
                if attempt is self._life.attempt:
                    raise
        store.keep(self._context.task.snapshot)
        return self._context.task.snapshot

    async def store_files_again(self) -> None:
        """Read every file of its sandbox, if it has one, which replaces any damaged copy."""
        capacity, store = Capacity.of(self._context.task.spec), self._context.services.store
        if sandbox := self._sandbox:
            await sandbox.read_archive(lambda tar: store.ingest(tar, *capacity))

    async def read_back(self) -> None:
        """Raise an alarm for each setting of its sandbox that was changed from outside."""
        if (sandbox := self._sandbox) is None:
            return
        changes = await sandbox.drift()
        task = self._context.task
        if sandbox is self._sandbox and (new := [c for c in changes if c not in task.alarms]):
            self._context.emit(
                *(ev.Noted(text=change, level="alarm") for change in new),
                ev.SandboxReady(container=sandbox.name, receipt=sandbox.receipt, refreshed=True),
                *([ev.Granted(grant=None, by="sandtower")] if task.grant else []),
            )

    @property
    def _sandbox(self) -> Sandbox | None:
        return self._life.attempt.sandbox if self._life.attempt else None

    async def _settled_sandbox(self) -> Sandbox | None:
        if attempt := self._life.attempt:
            await attempt.settled_sandbox()
        return self._sandbox

    async def _open_network_given_while_paused(self) -> None:
        if attempt := self._life.attempt:
            try:
                await attempt.open_network()
            except SandtowerError as error:
                self._context.emit(ev.Noted(text=str(error), level="warning"))

    def _require_pause_ability(self) -> None:
        link = self._context.services.link
        if link.backend and "pause" not in link.backend.info.abilities:
            raise SandtowerError(f"{link.name.capitalize()} cannot pause a task.", "unsupported")

    async def _resize(self, change: Adjustment, by: str) -> None:
        sandbox = await self._settled_sandbox()
        spec = self._context.task.spec
        wanted = adjusted(spec, change).sandbox
        is_pending = self._life.attempt and self._life.attempt.sandbox_is_starting
        # A mounted workspace cannot grow, and a pending sandbox has asked for the old limits.
        if wanted.workspace != spec.sandbox.workspace or is_pending:
            self._record(change, by)
            self._life.move_to_fresh_sandbox()
            return
        if sandbox:
            await sandbox.update(wanted)
        if sandbox and sandbox is self._sandbox:
            self._context.emit(
                ev.SandboxReady(container=sandbox.name, receipt=sandbox.receipt, refreshed=True)
            )
        self._record(change, by)

    def _record(self, change: Adjustment, by: str) -> None:
        context = self._context
        context.emit(*change_events(context.task, change, by))
        spec = context.task.spec
        context.activity.work.limit = spec.budget.time_limit
        if context.recent.running:
            context.activity.step.limit = spec.budget.block_timeout
        if spec.network.mode == "none" and self._life.attempt:
            self._life.attempt.cut_network()

    def _act(self, action: str, by: str, text: str = "") -> ev.Intervened:
        return ev.Intervened(task=self.id, action=action, text=text, by=by)
