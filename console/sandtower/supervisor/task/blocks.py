"""The only path by which code reaches a sandbox: asked, decided, journalled, then run."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from sandtower.core import events as ev
from sandtower.core.blocks import Block, Code, Execution, RanBlock, report, tell_of_kernel
from sandtower.core.errors import SandtowerError
from sandtower.core.policy import Settled
from sandtower.core.racing import cancel_all
from sandtower.core.request_context import is_retry
from sandtower.core.requests import Request
from sandtower.core.text import clip, one_line
from sandtower.core.units import format_size
from sandtower.sandbox.live import Sandbox
from sandtower.supervisor.approvals import refusal
from sandtower.supervisor.task.context import TaskContext
from sandtower.supervisor.task.lease import SandboxLease
from sandtower.supervisor.task.network import TaskNetwork
from sandtower.supervisor.task.sandbox_tools import SandboxTools
from sandtower.supervisor.task.setbacks import SetbackRecorder

_GRACE = 5.0  # for a block that is being stopped to hand over what it printed


class BlockRunner:
    """Takes each of an attempt's blocks from its request to its journalled result."""

    def __init__(
        self,
        context: TaskContext,
        lease: SandboxLease,
        network: TaskNetwork,
        tools: SandboxTools,
        setbacks: SetbackRecorder,
    ) -> None:
        self._setbacks = setbacks
        self._context = context
        self._lease = lease
        self._network = network
        self._tools = tools
        self._approvals = context.services.approvals
        self._turn_of_last_block: int | None = None

    async def run_blocks(self, blocks: Sequence[Code]) -> list[RanBlock]:
        results: list[RanBlock] = []
        for place, code in enumerate(blocks, 1):
            results.append(await self._decide_and_run(code, (place, len(blocks))))
            self._context.recent.blocks.append(results[-1].model_copy(update={"printed": ""}))
            self._context.recent.block_limits = self._context.task.spec.sandbox
            self._setbacks.after_block()
            if results[-1].outcome != "ok":
                break
        if self._context.task.spec.outside and self._lease.sandbox:
            # No model's reply gives warning of a program's next block, so it is expected at once.
            self._lease.sandbox.expect_many_blocks()
            self._lease.sandbox.expect_block(blocks[-1].language)
        return results

    async def run_setup(self, command: str) -> None:
        decided = await self._approvals.record_own(self._context.id, command, "--setup")
        block = await self._act_on(decided, Code(language="sh", code=command), setup=True)
        if block.outcome != "ok":
            last = one_line(" ".join(block.output.splitlines()[-3:]), 300)
            raise SandtowerError(f"The setup command did not succeed: {last}", "setup")

    async def await_sandbox(self) -> None:
        """Once the model has replied. If the sandbox is not ready, the task says so."""
        activity = self._context.activity
        if self._lease.sandbox is None:
            activity.begin("starting", "waiting for its sandbox")
            with activity.waiting_for_sandbox("start"):
                await self._sandbox()

    async def _sandbox(self) -> Sandbox:
        """Where sandboxes may have to wait their turn, waiting for one is not the task's work."""
        if not self._context.services.link.queues:
            return await self._lease.ready()
        with self._context.activity.work.held():
            return await self._lease.ready()

    def _waiting(self, request: Request) -> contextlib.AbstractContextManager[None]:
        """The block's interpreter is started while a person reads its code."""
        if request.language and self._lease.sandbox:
            self._lease.sandbox.expect_block(request.language)
        return self._context.waiting(request)

    async def _decide_and_run(self, code: Code, position: tuple[int, int]) -> RanBlock:
        context = self._context
        await self.await_sandbox()
        await context.activity.unpaused()
        limit, earlier = context.task.spec.limits.code, context.recent.blocks
        previous = earlier[-1].code if earlier and is_retry(earlier[-1], code) else None
        if len(code.code.encode()) > limit:
            code = Code(language=code.language, code=clip(code.code, 1024))
            reason = f"It is larger than {format_size(limit)}, the limit set by limits.code."
            draft = self._approvals.draft(context.id, "code", code.code, code.language, position)
            decided = await self._approvals.record(draft, Settled("denied", "limits.code", reason))
        else:
            draft = self._approvals.draft(
                context.id, "code", code.code, code.language, position, previous
            )
            draft = await context.with_usage(draft)
            decided = await self._approvals.ask(draft, self._waiting, context.credentials)
        return await self._act_on(decided, code)

    async def _act_on(self, decided: ev.Decided, code: Code, setup: bool = False) -> RanBlock:
        context = self._context
        if decided.decision != "approved":
            output = f"The block was denied and did not run. {refusal(decided)}"
            block = Block(**code.model_dump(), outcome="denied", exit_code=None, output=output)
            context.emit(ev.BlockFinished(request=decided.request, block=block, setup=setup))
            return RanBlock(**block.model_dump())
        if decided.edited is not None:
            code = Code(language=code.language, code=decided.edited)
        sandbox = await self._sandbox()
        await self._tools.offer(sandbox)
        await context.activity.unpaused()
        timeout = context.task.spec.budget.block_timeout
        context.activity.begin("running", "setup" if setup else "", timeout)
        context.emit(ev.BlockStarted(request=decided.request, **code.model_dump()))
        context.recent.running, context.recent.block_started = code, time.time()
        self._lease.note_code_runs()
        running = asyncio.create_task(
            sandbox.run(
                code, context.activity.step, lambda text: context.activity.stream(None, text)
            )
        )
        try:
            async with self._tools.serving(decided.request):
                execution = await asyncio.shield(running)
        except BaseException:
            with contextlib.suppress(SandtowerError):
                salvaged = await self._salvage(sandbox, running)
                given_up = {"given_up": bool(context.task.spec.outside)}
                await self._finish(decided, code, salvaged.model_copy(update=given_up), setup)
            raise
        return await self._finish(decided, code, execution, setup)

    async def _salvage(self, sandbox: Sandbox, running: asyncio.Task[Execution]) -> Execution:
        """End a block whose task is ending, and keep what it had printed."""
        activity = self._context.activity
        if not running.done() and not activity.paused and sandbox.interrupt():
            await asyncio.wait([running], timeout=_GRACE)
        if running.done() and not running.cancelled() and running.exception() is None:
            return running.result()
        await cancel_all([running])
        return Execution(
            outcome="interrupted",
            exit_code=None,
            output=activity.text,
            seconds=activity.step.elapsed,
        )

    async def _finish(
        self, decided: ev.Decided, code: Code, execution: Execution, setup: bool
    ) -> RanBlock:
        context, spec = self._context, self._context.task.spec
        context.recent.running, context.recent.starved = None, False
        context.activity.clear_text()
        self._network.block_ended()
        output = report(
            execution, spec.sandbox, context.activity.step.limit, spec.limits.model_output
        )
        block = Block(
            **code.model_dump(),
            outcome=execution.outcome,
            exit_code=execution.exit_code,
            output=output,
        )
        with context.services.store.holding() as store:
            whole = output.startswith(execution.output.rstrip())
            log = None if whole else await asyncio.to_thread(store.put_text, execution.output)
            context.emit(
                ev.BlockFinished(
                    request=decided.request,
                    block=block,
                    seconds=execution.seconds,
                    log=log,
                    lines=execution.lines,
                    setup=setup,
                )
            )
        if spec.sandbox.kernel and not setup:  # which has a checkpoint of its own
            await self._follow_session(code, execution)
        return RanBlock(
            **block.model_dump(),
            printed=execution.output if spec.outside else "",
            kernel_news=tell_of_kernel(execution, spec.sandbox) or "",
        )

    async def _follow_session(self, code: Code, execution: Execution) -> None:
        session, task = self._context.session, self._context.task
        # Only a turn's first block finds the files as the latest checkpoint has them.
        files = None if task.turns == self._turn_of_last_block else task.snapshot
        self._turn_of_last_block = task.turns
        if execution.variables_lost:
            session.forget()
        if code.language == "python" and execution.variables_lost != "during":
            finished = execution.outcome in ("ok", "error")
            await asyncio.to_thread(session.remember, code.code, finished, execution.parsed, files)
