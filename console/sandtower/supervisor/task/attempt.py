"""A task's team at work in one sandbox, from the latest checkpoint to an answer."""

import asyncio

from sandtower.core import events as ev
from sandtower.core.racing import first_of
from sandtower.core.readings import Image
from sandtower.core.spec import Credentials
from sandtower.sandbox.api import Sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.supervisor.task.checkpointer import Checkpointer
from sandtower.supervisor.task.context import Context
from sandtower.supervisor.task.host import TeamHost
from sandtower.supervisor.task.lease import Lease
from sandtower.supervisor.task.network import Network
from sandtower.supervisor.task.runner import Runner
from sandtower.teams.api import Brief


class Attempt:
    def __init__(self, context: Context, engine: Engine, image: Image) -> None:
        self._context = context
        self._image = image
        self.network = Network(context)
        self.lease = Lease(
            context.services, engine, image, context.task, context.credentials, self._prepare
        )
        # The sandbox starts while the model thinks, unless the model may be a long time coming.
        if not context.pace.troubled:
            self.lease.start()
        self.checkpointer = Checkpointer(context, self.lease)
        self._setup = None if self.checkpointer.resumed else context.task.spec.setup  # yet to run
        self._runner = Runner(context, self.lease, self.network)
        self.host = TeamHost(context, self.lease, self._runner, self.checkpointer)

    async def answer(self) -> str:
        return await first_of(self.lease.lost(), self._converse())

    async def close(self, save: bool) -> None:
        await self.host.close()
        await self.network.close()
        self._context.services.approvals.withdraw(self._context.id)
        try:
            if save and not self._setup:  # with any checkpoint, a resume would skip the setup
                await self.checkpointer.save_what_is_left()
        finally:
            await self.lease.close()

    async def _prepare(self, sandbox: Sandbox) -> None:
        context = self._context
        sandbox.on_sample = context.record.add_sample
        await self.network.apply(sandbox)
        context.emit(ev.SandboxReady(container=sandbox.name, receipt=sandbox.receipt))
        if context.activity.paused:
            await sandbox.pause()

    async def _converse(self) -> str:
        context, checkpointer = self._context, self.checkpointer
        run_team = await context.services.team_runner()
        context.pace.team_ready(context.id)
        if self._setup:
            await self._runner.run_setup(self._setup)
            self._setup = None
            await checkpointer.save_now()
        # A message said during the last model call, or to a finished task, gets its answer too.
        while checkpointer.committed.answer is None or self.host.unheard():
            answer = await run_team(await self._brief(), self.host)
            await self.lease.ready()
            await context.activity.unpaused()
            await checkpointer.save_now(answer)
        return checkpointer.committed.answer

    async def _brief(self) -> Brief:
        context, task = self._context, self._context.task
        spec, credentials = task.spec, context.credentials
        if spec.model.scripted:
            model = spec.model.model_copy(update={"base_url": context.services.scripted_model.url})
            spec, credentials = spec.model_copy(update={"model": model}), Credentials()
        return Brief(
            task=task.id,
            name=task.name,
            spec=spec,
            credentials=credentials,
            image=self._image,
            inputs=await asyncio.to_thread(context.services.store.files, task.inputs),
            history=self.checkpointer.committed.messages,
        )
