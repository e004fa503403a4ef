"""SandboxExecutor: a replacement for AutoGen's Docker and Jupyter executors."""

import asyncio
import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock, CodeExecutor
from pydantic import ValidationError

from sandtower.core.blocks import Block, Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import BackendUnavailable, SandboxLost, SandtowerError
from sandtower.core.fences import language_of
from sandtower.core.racing import to_the_end
from sandtower.core.readings import Receipt
from sandtower.core.text import one_line, well_formed
from sandtower.core.units import format_size
from sandtower.library.arguments import (
    ArgumentError,
    SandboxExecutorConfig,
    gpus_of,
    make_work_dir,
    resolve,
)
from sandtower.library.functions import installer
from sandtower.library.opening import open_with_work_dir
from sandtower.library.results import SandboxResult, as_block, as_result
from sandtower.library.work_dir import WorkDir
from sandtower.sandbox.live import Sandbox


class SandboxExecutor(CodeExecutor, Component[SandboxExecutorConfig]):
    """Runs Python and shell blocks in one hardened container. It needs no supervisor."""

    component_config_schema = SandboxExecutorConfig
    component_provider_override = "sandtower.SandboxExecutor"

    def __init__(
        self,
        image: str | None = None,
        container_name: str | None = None,
        *,
        timeout: float = 60,
        work_dir: Path | str | None = None,
        bind_dir: Path | str | None = None,
        auto_remove: bool = True,
        stop_container: bool = True,
        device_requests: Sequence[Mapping[str, Any]] | None = None,
        functions: Sequence[Any] = (),
        functions_module: str = "functions",
        extra_volumes: Mapping[str, Mapping[str, str]] | None = None,
        extra_hosts: Mapping[str, str] | None = None,
        init_command: str | None = None,
        delete_tmp_files: bool = False,
        memory: int | str | None = None,
        cpus: float | None = None,
        pids: int | None = None,
        workspace: int | str | None = None,
        runtime: str | None = None,
        gpus: int | str | None = None,
        env: Sequence[str] = (),
        allow_hosts: Sequence[str] = (),
        kernel: bool = False,
        kernel_name: str = "python3",
        output_dir: Path | str | None = None,
    ) -> None:
        given = {
            name: str(value) if isinstance(value, Path) else value
            for name, value in locals().items()
            if name in SandboxExecutorConfig.model_fields and value is not None
        }
        if device_requests:
            if gpus is not None:
                raise ArgumentError("Give either device_requests or gpus.")
            given["gpus"] = gpus_of(device_requests)
        try:
            self._config = SandboxExecutorConfig.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise ArgumentError(f"{first['loc'][0]}: {first['msg']}.") from None
        self._spec = resolve(self._config)
        online = bool(self._spec.network.allow)
        self._functions = installer(functions, functions_module, online) if functions else None
        folder = output_dir if work_dir is None else work_dir
        self._folder = None if folder is None else Path(folder).absolute()
        if self._folder is not None:
            make_work_dir(self._folder)
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._held = contextlib.AsyncExitStack()
        self._started: tuple[Sandbox, WorkDir] | None = None
        self._lock = asyncio.Lock()
        self._running: set[asyncio.Task[SandboxResult]] = set()

    @property
    def timeout(self) -> float:
        return self._config.timeout

    @property
    def work_dir(self) -> Path:
        """If none was given, a temporary folder that lasts until `stop`."""
        if self._folder is not None:
            return self._folder
        self._temporary = self._temporary or tempfile.TemporaryDirectory(prefix="sandtower-")
        return Path(self._temporary.name)

    @property
    def output_dir(self) -> Path:
        """The Jupyter executor's name for `work_dir`."""
        return self.work_dir

    @property
    def container_name(self) -> str:
        return self._require_started()[0].name

    @property
    def receipt(self) -> Receipt:
        """The hardening, as it was read back from the running container."""
        return self._require_started()[0].receipt

    async def start(self) -> None:
        async with self._lock:
            if self._started is None:
                await self._open()

    async def stop(self) -> None:
        await to_the_end(self._stop(keep_folder=False))

    async def restart(self) -> None:
        """A fresh container with the files in `work_dir`. It also replaces one that was lost."""
        self._require_started()
        await to_the_end(self._stop(keep_folder=True))
        await self.start()

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> SandboxResult:
        """Runs blocks until one fails. Cancelling ends their processes, and raises as usual."""
        codes = [self._check(block) for block in code_blocks]
        if not codes:
            raise ArgumentError("There are no code blocks to execute.")
        running = asyncio.create_task(self._execute(codes))
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        cancellation_token.link_future(running)
        return await running

    def _check(self, block: CodeBlock) -> Code:
        if (language := language_of(block.language)) is None:
            raise ArgumentError(f"Unsupported language {block.language!r}. Use python or sh.")
        code, most = well_formed(block.code), self._spec.limits.code
        if len(code.encode()) > most:
            raise ArgumentError(f"A block may hold {format_size(most)}. Put data in work_dir.")
        return Code(language=language, code=code)

    async def _execute(self, codes: Sequence[Code]) -> SandboxResult:
        async with self._lock:
            sandbox, work_dir = self._require_started()
            # A copy runs in a thread, which cancelling would leave at work behind the next one.
            await to_the_end(work_dir.copy_in())
            blocks = []
            for code in codes:
                blocks.append(await self._run(sandbox, code))
                if blocks[-1].outcome != "ok":
                    break
            return as_result(blocks, await to_the_end(work_dir.copy_out()))

    async def _run(self, sandbox: Sandbox, code: Code, apart: bool = False) -> Block:
        execution = await sandbox.run(code, Stopwatch(self.timeout), apart=apart)
        return as_block(code, execution, self._spec)

    async def _open(self) -> None:
        async with contextlib.AsyncExitStack() as held:
            opening = open_with_work_dir(self._spec, self.work_dir)
            sandbox, work_dir = await held.enter_async_context(opening)
            await to_the_end(work_dir.copy_in())
            setup = Code(language="sh", code=self._spec.setup) if self._spec.setup else None
            for name, code in (("init_command", setup), ("functions", self._functions)):
                if code and (block := await self._run(sandbox, code, apart=True)).outcome != "ok":
                    said = one_line(block.output[-300:], 300) or f"exit code {block.exit_code}"
                    raise SandtowerError(f"SandboxExecutor's {name} failed: {said}", "setup")
            self._started, self._held = (sandbox, work_dir), held.pop_all()

    async def _stop(self, keep_folder: bool) -> None:
        for running in self._running:
            running.cancel()
        async with self._lock, self._held:
            started, self._started = self._started, None
            if started and (keep_folder or self._folder):
                # For what a background process or a cancelled block has written since.
                with contextlib.suppress(SandboxLost, BackendUnavailable):
                    await started[1].copy_out(last=True)
            if self._temporary and not keep_folder:
                await asyncio.to_thread(self._temporary.cleanup)
                self._temporary = None

    def _require_started(self) -> tuple[Sandbox, WorkDir]:
        if self._started is None:
            raise ArgumentError("The executor is not running. Use `async with`, or call start().")
        return self._started

    def _to_config(self) -> SandboxExecutorConfig:
        if self._functions:
            raise ArgumentError("An executor with functions cannot be stored as a config.")
        return self._config

    @classmethod
    def _from_config(cls, config: SandboxExecutorConfig) -> Self:
        return cls(**config.model_dump())
