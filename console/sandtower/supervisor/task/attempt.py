"""A task's driver at work in one sandbox, from the latest checkpoint to an answer."""

import asyncio
import contextlib
from typing import Self

from sandtower.core import events as ev
from sandtower.core.errors import BackendUnavailable, SandboxKilled, SandboxLost
from sandtower.core.racing import Background, first_of
from sandtower.core.readings import HostTraffic, Image, Sample
from sandtower.sandbox.api import Backend, Paused, Shell
from sandtower.sandbox.live import Sandbox
from sandtower.supervisor import loader
from sandtower.supervisor.journal.checkpoints import Checkpoint
from sandtower.supervisor.task.api import SupervisedTaskApi
from sandtower.supervisor.task.blocks import BlockRunner
from sandtower.supervisor.task.checkpointer import Checkpointer
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.supervisor.task.network import TaskNetwork
from sandtower.supervisor.task.outside import OutsideDriver
from sandtower.supervisor.task.sandbox_tools import SandboxTools
from sandtower.supervisor.task.setbacks import SetbackRecorder
from sandtower.supervisor.task.tools import ToolCaller
from sandtower.teams.api import Brief
from sandtower.workspace.store import Store


class Attempt:
    """A team, or an outside program, at work in one sandbox.

    `wind_up` stops the team and saves the files. Leaving its `async with` removes the sandbox.
    """

    def __init__(
        self,
        context: TaskContext,
        backend: Backend,
        image: Image,
        stored: Checkpoint | None,
        outside: OutsideDriver | None,
    ) -> None:
        self.has_answered = False  # so its processes are ended, or soon will be
        self._context = context
        self._backend = backend
        self._image = image
        self._outside = outside
        self._held = contextlib.AsyncExitStack()
        self._working = contextlib.AsyncExitStack()
        self._saving = Background()
        setbacks = SetbackRecorder(context)
        self._network = TaskNetwork(context, setbacks)
        self._lease = SandboxLease(
            context.services,
            backend,
            image,
            lambda: context.task,
            context.credentials,
            self._prepare,
        )
        self._checkpointer = Checkpointer(context, self._lease, stored, self._saving)
        self._tools = ToolCaller(context, setbacks)
        self._sandbox_tools = SandboxTools(context, self._tools)
        self._runner = BlockRunner(
            context, self._lease, self._network, self._sandbox_tools, setbacks
        )
        self._api = SupervisedTaskApi(
            context, self._lease, self._runner, self._tools, self._checkpointer, setbacks
        )
        self._setup = None if stored else context.task.spec.setup  # while it has yet to run
        self._worth_saving = True

    async def __aenter__(self) -> Self:
        # They are closed in the reverse order.
        await self._held.enter_async_context(self._lease)
        await self._held.enter_async_context(self._saving)
        await self._held.enter_async_context(self._working)
        self._working.callback(self._context.services.approvals.withdraw, self._context.id)
        self._working.push_async_callback(self._network.close)
        self._working.push_async_callback(self._tools.close)
        self._working.push_async_callback(self._sandbox_tools.close)
        self._working.push_async_callback(self._api.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._held.aclose()

    async def wind_up(self) -> None:
        """Raises FilesUnsaved."""
        await self._working.aclose()
        # With any checkpoint, a resume would skip a setup that has not finished.
        if self._worth_saving and not self._setup:
            with contextlib.suppress(SandboxLost, BackendUnavailable):
                await self._checkpointer.save_what_is_left()

    async def save_again(self) -> None:
        await self._checkpointer.save_last(self._checkpointer.latest.answer)

    @property
    def sandbox(self) -> Sandbox | None:
        return self._lease.sandbox

    @property
    def sandbox_is_starting(self) -> bool:
        return self._lease.is_starting

    @property
    def sandbox_is_used(self) -> bool:
        return self._lease.is_used

    async def answer(self) -> str:
        """Raises SandboxKilled, and not only SandboxLost, if somebody removed the sandbox."""
        # The sandbox starts while the model thinks, unless the model may be a long time coming.
        if not self._context.pace.troubled:
            self._lease.start()
        try:
            answer = await first_of(self._lease.lost(), self._converse())
        except (SandboxLost, BackendUnavailable) as error:
            self._worth_saving = False
            self._context.recent.sandbox_fault = str(error)
            cause = await self.sandbox.cause_of_loss() if self.sandbox else None
            if isinstance(cause, SandboxKilled):
                raise cause from error
            raise
        self._worth_saving = False  # the answer was committed with its files
        return answer

    def has_unheard_message(self) -> bool:
        return self._outside is None and bool(self._api.unheard())

    async def settled_sandbox(self) -> Sandbox | None:
        """The sandbox, after waiting for one that is starting, unless that is held up."""
        if self._context.services.link.queues and self.sandbox is None:
            await first_of(self._lease.settled(), self._context.activity.until_held_up())
            return self.sandbox
        return await self._lease.settled()

    async def open_network(self) -> None:
        """If the spec now has one. A paused sandbox gets its relay only when it is unpaused."""
        if sandbox := await self.settled_sandbox():
            with contextlib.suppress(Paused):
                await self._network.open(sandbox)

    def cut_network(self) -> None:
        self._network.cut()

    def traffic(self) -> tuple[HostTraffic, ...]:
        return self._network.traffic()

    async def snapshot(self, store: Store) -> str:
        return (await self._lease.capture(store, self._context.task.snapshot)).stored.snapshot

    async def open_shell(self, term: str | None) -> Shell:
        return await self._lease.open_shell(term)

    async def _prepare(self, sandbox: Sandbox) -> None:
        context = self._context
        context.activity.set_holdup(None)
        context.session.forget()
        sandbox.on_sample = self._note_sample
        await self._network.open(sandbox)
        await self._sandbox_tools.open(sandbox)
        context.emit(ev.SandboxReady(container=sandbox.name, receipt=sandbox.receipt))
        if context.activity.paused:
            await sandbox.set_paused(True)

    def _note_sample(self, sample: Sample) -> None:
        self._context.recent.add_sample(sample)
        self._sandbox_tools.note_sample(sample)

    async def _converse(self) -> str:
        context, checkpointer = self._context, self._checkpointer
        drive = self._outside.run if self._outside else await loader.team_runner()
        context.pace.team_ready(context.id)
        if self._setup:
            await self._runner.run_setup(self._setup)
            self._setup = None
            await checkpointer.save_now()
        # A message said during the last model call, or to a finished task, gets its answer too.
        if checkpointer.committed.answer is not None and not self.has_unheard_message():
            return checkpointer.committed.answer
        await self._tools.open()
        while True:
            answer = await drive(await self._brief(), self._api)
            await self._runner.await_sandbox()
            await context.activity.unpaused()
            with context.activity.waiting_for_sandbox("files"):
                if not self.has_unheard_message():
                    self.has_answered = True
                    await checkpointer.save_last(answer)
                    return answer
                await checkpointer.save_now()

    async def _brief(self) -> Brief:
        context, task = self._context, self._context.task
        return Brief(
            task=task.id,
            name=task.name,
            spec=task.spec,
            credentials=context.credentials,
            image=self._image,
            inputs=await asyncio.to_thread(context.services.store.files, task.inputs),
            history=self._checkpointer.committed.messages,
            tools=self._tools.schemas,
            folders=self._backend.target.folders,
        )
