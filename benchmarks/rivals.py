"""The other ways to run one piece of Python in a container, from nothing to nothing left."""

import asyncio
import contextlib
import shutil
import tarfile
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

import docker.errors
from ag2.extensions.docker.sandbox import DockerSandbox
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor

from sandtower.core.readings import Image
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.hardening import container_config


class Rivals:
    """Each method returns what the code printed."""

    def __init__(self, engine: Engine, image: Image) -> None:
        self._api = engine.api
        self._image = image.reference
        self._threads = ThreadPoolExecutor(64)
        hardened = container_config(engine, SandboxSpec(), self._image, {}, {}, Limits())
        no_lifeline = dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin"), False)
        self._config = {**hardened, **no_lifeline, "Entrypoint": ["sleep", "600"]}

    async def bare(self, code: str, file: Path | None = None) -> str:
        """The Engine API with Sandtower's hardening: create, start, copy in, exec, remove."""

        def run() -> str:
            with self.bare_container() as container:
                if file:
                    self._api.put_archive(container, WORKSPACE, _tar_of(file))
                return self.bare_exec(container, code)

        return await asyncio.wrap_future(self._threads.submit(run))

    @contextlib.contextmanager
    def bare_container(self) -> Iterator[str]:
        container = self._api.create_container_from_config(self._config)["Id"]
        try:
            self._api.start(container)
            yield container
        finally:
            try:
                self._api.remove_container(container, v=True, force=True)
            except docker.errors.APIError:  # it is removing itself
                self._wait_until_gone(container)

    def bare_exec(self, container: str, code: str) -> str:
        made = self._api.exec_create(
            container, ["python", "-c", code], user="10001", workdir=WORKSPACE
        )
        return self._api.exec_start(made).decode()

    async def recipe(self, code: str) -> str:
        """AutoGen's executor, hardened after its start and removed by force."""
        with tempfile.TemporaryDirectory() as folder:
            name, executor = self._executor(folder)
            await executor.start()
            try:
                limits = ("--memory", "1g", "--memory-swap", "1g", "--cpus", "1")
                await _docker("update", *limits, "--pids-limit", "128", name)
                await _docker("network", "disconnect", "bridge", name)
                return await _execute(executor, code)
            finally:
                await _docker("rm", "--force", name)

    async def stock(self, code: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            name, executor = self._executor(folder, stop_container=True)
            async with executor:
                output = await _execute(executor, code)
            await asyncio.wrap_future(self._threads.submit(self._wait_until_gone, name))
            return output

    async def stock_blocks(self, blocks: Sequence[str], file: Path) -> str:
        """AutoGen's executor, removed by force, which spares it the ten seconds of its stop."""
        with tempfile.TemporaryDirectory() as folder:
            name, executor = self._executor(folder)
            await asyncio.to_thread(shutil.copy, file, folder)
            await executor.start()
            try:
                return "".join([await _execute(executor, block) for block in blocks])
            finally:
                await _docker("rm", "--force", name)

    async def ag2(self, code: str) -> str:
        async with DockerSandbox(image=self._image, workdir="/tmp") as sandbox:
            output = (await sandbox.exec(["python", "-c", code])).output
            container = sandbox._container.id
        await asyncio.wrap_future(self._threads.submit(self._wait_until_gone, container))
        return output

    def _executor(
        self, folder: str, stop_container: bool = False
    ) -> tuple[str, DockerCommandLineCodeExecutor]:
        Path(folder).chmod(0o777)  # the image's user is not ours
        name = f"sandtower-bench-{uuid.uuid4().hex}"
        return name, DockerCommandLineCodeExecutor(
            self._image, name, work_dir=folder, stop_container=stop_container
        )

    def _wait_until_gone(self, container: str) -> None:
        with contextlib.suppress(docker.errors.NotFound):
            self._api.wait(container, condition="removed")


def _tar_of(file: Path) -> Iterator[bytes]:
    member = tarfile.TarInfo(file.name)
    member.size = file.stat().st_size
    yield member.tobuf()
    with file.open("rb") as content:
        yield from iter(lambda: content.read(1 << 20), b"")
    yield bytes(-member.size % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE)


async def _execute(executor: DockerCommandLineCodeExecutor, code: str) -> str:
    result = await executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())
    return result.output


async def _docker(*arguments: str) -> None:
    process = await asyncio.create_subprocess_exec("docker", *arguments, stdout=DEVNULL)
    if await process.wait():
        raise RuntimeError(f"docker {arguments[0]} failed")
