"""A live task's course through its phases, from the queue to its journalled end."""

import asyncio
import contextlib
import functools
import logging
from typing import NoReturn

from sandtower.core import events as ev
from sandtower.core.budgets import out_of_time
from sandtower.core.causes import lasting
from sandtower.core.errors import BackendUnavailable, SandboxKilled, SandboxLost, SandtowerError
from sandtower.core.racing import first_of
from sandtower.core.text import one_line, well_formed
from sandtower.core.ways_on import resume_after_loss
from sandtower.supervisor import loader
from sandtower.supervisor.errors import as_it_ends, internal_error
from sandtower.supervisor.journal import audit, checkpoints, samples
from sandtower.supervisor.task.attempt import Attempt
from sandtower.supervisor.task.checkpointer import FilesUnsaved
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.grading import grade_result
from sandtower.supervisor.task.outside import OutsideDriver
from sandtower.supervisor.task.phases import NEXT_PHASES, Ending, Phase

log = logging.getLogger(__name__)

_LOSSES = 3  # of a sandbox within one turn, before the task stops trying
_RESUMABLE = ("shutdown", "journal", "host_disk", "home")
_UNWRITTEN = "The latest changes to the workspace could not be written to the host's disk."


class LifeCycle:
    """The state machine of one `LiveTask`. Nothing else changes the phase or makes an attempt."""

    def __init__(self, context: TaskContext) -> None:
        self.phase = Phase.QUEUED
        self.ended = asyncio.Event()
        self.outside = OutsideDriver(context) if context.task.spec.outside else None
        self._context = context
        self._attempt: Attempt | None = None
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._outgrown = asyncio.Event()
        self._turns_lost: list[int] = []
        self._unsaved: FilesUnsaved | None = None
        self._to_grade: tuple[Attempt, str] | None = None  # one that is over, and its answer

    @property
    def attempt(self) -> Attempt | None:
        """The attempt, for only as long as it may be acted on."""
        return self._attempt if self.phase is Phase.WORKING else None

    def take_slot(self) -> None:
        self._enter(Phase.PREPARING)
        self._context.activity.work.release()

    def stop(self, ending: Ending) -> None:
        """The first ending stands."""
        if not self._ending.done():
            self._enter(Phase.CLOSING)
            self._ending.set_result(ending)

    def move_to_fresh_sandbox(self) -> None:
        self._outgrown.set()

    def finish(self) -> None:
        """Its end has been journalled."""
        self._enter(Phase.ENDED)
        self.ended.set()

    async def run(self) -> None:
        """Returns in the very step that journals the end, with the sandbox gone."""
        context = self._context
        with contextlib.suppress(SandtowerError):
            context.recent.history = context.services.journal.query_now(samples.load, context.id)
        while not self._ending.done():
            try:
                async with contextlib.AsyncExitStack() as held:
                    await self._work_until_stopped(held)
                    await self._wind_up(held)
            except Exception:
                log.exception("closing the sandbox of task %s", context.id)
            self._attempt = None
            context.recent.samples.clear()
        while True:
            try:
                return self._journal_end(self._ending.result())
            except SandtowerError:
                await asyncio.sleep(0.5)  # an end must be told, so wait for room on the disk

    def _enter(self, phase: Phase) -> None:
        if self.phase is Phase.CLOSING and phase is not Phase.ENDED:
            return  # work that is being cancelled may still take a step, which no longer counts
        assert phase in NEXT_PHASES[self.phase], f"from {self.phase.name} to {phase.name}"
        self.phase = phase

    async def _work_until_stopped(self, held: contextlib.AsyncExitStack) -> None:
        """Whatever happens, the next phase is entered before what is `held` is let go."""
        try:
            await first_of(asyncio.shield(self._ending), self._work(held), self._out_of_time())
        except SandtowerError as error:
            self.stop(_ending_for(error))
        except (Exception, asyncio.CancelledError) as error:
            log.exception("task %s", self._context.id)
            self.stop(Ending("failed", error=internal_error(error)))

    async def _wind_up(self, held: contextlib.AsyncExitStack) -> None:
        """Files that cannot be saved end the task, and their sandbox is kept if that can help."""
        if self._attempt is None:
            return
        try:
            await self._attempt.wind_up()
        except FilesUnsaved as error:
            self._unsaved = error
            self.stop(_ending_for(error))
            if self._ending.result().state != "killed":
                self._context.services.kept.keep(self._context.id, self._attempt, held)

    async def _out_of_time(self) -> NoReturn:
        await self._context.activity.work.expired()
        raise out_of_time(self._context.task)

    async def _work(self, held: contextlib.AsyncExitStack) -> None:
        if self._to_grade:
            await self._grade(*self._to_grade)
            return
        if self.phase is Phase.STRANDED:
            await self._wait_for_backend()
        if self.phase is not Phase.PREPARING:
            self._enter(Phase.PREPARING)
        try:
            self._attempt = attempt = await held.enter_async_context(await self._prepare())
            self._outgrown.clear()
            self._enter(Phase.WORKING)
            answer = await first_of(attempt.answer(), self._outgrown.wait())
        except (SandboxLost, BackendUnavailable) as error:
            await self._recover(error)
            return
        # A message can arrive while the answer is on its way here. Later ones revive the task.
        if not isinstance(answer, str) or attempt.has_unheard_message():
            self._enter(Phase.MOVING)
        elif self._context.task.spec.grading.is_given:
            self._to_grade = attempt, answer
            self._context.activity.work.hold()  # being graded is not the task's work
            self._enter(Phase.GRADING)
        else:
            self.stop(Ending("done", answer))

    async def _grade(self, attempt: Attempt, answer: str) -> None:
        context, activity = self._context, self._context.activity
        await activity.unpaused()
        context.recent.blocks.clear()  # which no longer say anything of what it waits for
        if context.task.spec.grading.check:
            activity.begin("running", "check")
        show = functools.partial(activity.stream, None)
        secrets = context.credentials.secrets_of(context.task.spec.sandbox)
        graded = await grade_result(context.services, context.task, answer, secrets, show)
        if attempt.has_unheard_message():  # so the answer is not its last
            self._to_grade = None
            activity.work.release()
            self._enter(Phase.MOVING)
        else:
            self.stop(Ending("done", answer, graded=graded))

    async def _prepare(self) -> Attempt:
        context, link = self._context, self._context.services.link
        context.recent.sandbox_fault = None
        context.activity.begin("starting")
        if self.outside is None:
            loader.load_teams()
        backend = link.backend or await link.reach()
        with context.activity.work.held():  # a first build of the image is not the task's work
            image = await link.image(backend, context.task, context.credentials.variables())
        await context.services.kept.save_and_remove(context.id)
        stored = await context.services.journal.query_in_thread(checkpoints.load, context.id)
        return Attempt(context, backend, image, stored, self.outside)

    async def _recover(self, error: SandtowerError) -> None:
        """Enters the next phase if a fresh sandbox is worth trying, and raises if it is not."""
        context = self._context
        way_on = f"To go on from its last turn: {resume_after_loss(context.id)}"
        if self.outside:
            way_on = "Its files are kept as its last turn left them."
        if isinstance(error, SandboxKilled):
            raise SandboxLost(f"{error} {way_on}")
        try:
            await context.services.link.reach()
        except BackendUnavailable:
            self._enter(Phase.STRANDED)
            return
        self._turns_lost.append(context.task.turns)
        if self._turns_lost.count(context.task.turns) >= _LOSSES:
            raise SandboxLost(f"The sandbox was lost {_LOSSES} times in one turn. {error} {way_on}")
        cause = one_line(str(error), 600).rstrip(".")
        text = f"The sandbox was lost. {cause}. The task carries on from its last checkpoint."
        context.emit(ev.Noted(text=text, level="warning"))
        self._enter(Phase.MOVING)

    async def _wait_for_backend(self) -> None:
        context, link = self._context, self._context.services.link
        name = link.name.capitalize()
        text = f"{name} stopped answering. The task resumes by itself when it is back."
        context.recent.sandbox_fault = text
        context.emit(ev.Noted(text=text, level="warning"))
        context.activity.begin("starting", f"waiting for {name}")
        with context.activity.work.held():
            await link.wait_until_it_answers()

    def _journal_end(self, ending: Ending) -> None:
        context = self._context
        state, error = as_it_ends(context.task, ending.state, self._last_error(ending))
        unwritten = self._unsaved and self._unsaved.code != "files"
        grade = ending.graded.grade if ending.graded else None
        setback = lasting.of_answer(context.task, ending.answer or "", grade)
        context.emit(
            *context.services.journal.query_now(audit.loose_ends, context.id),
            *lasting.news_of(context.task, setback),
            *([ending.graded] if ending.graded else []),
            ev.Ended(
                state=state,
                answer=ending.answer,
                error=well_formed(str(error)) if error else None,
                error_code=error.code if error else None,
                unsaved=_UNWRITTEN if unwritten else "",
                kept=context.services.kept.get(context.id) is not None,
                worked=context.activity.work.elapsed,
                peaks=context.recent.peaks,
            ),
            also=functools.partial(samples.save, task=context.id, samples=context.recent.history),
        )
        self.finish()

    def _last_error(self, ending: Ending) -> SandtowerError | None:
        """Why it ended, which of its files were not saved, and how to rescue them."""
        task, kept = self._context.id, self._context.services.kept
        errors = [error for error in (ending.error, self._unsaved) if error]
        if not errors:
            return None
        # If one cause did both, the last save has its latest figures.
        texts = {error.code: str(error).rstrip() for error in errors}
        parts = [*texts.values(), *([kept.offer(task)] if kept.get(task) else [])]
        stops = [part if part.endswith(".") else f"{part}." for part in parts[:-1]]
        return SandtowerError(" ".join([*stops, parts[-1]]), errors[0].code)


def _ending_for(error: SandtowerError) -> Ending:
    answer = error.answer if isinstance(error, FilesUnsaved) else None
    return Ending("interrupted" if error.code in _RESUMABLE else "failed", answer, error)
