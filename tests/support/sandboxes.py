"""Real sandboxes, and short ways to run blocks in them."""

import asyncio
import contextlib
import io
import os
import tarfile
import textwrap

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.owner import TASK_LABEL
from sandtower.sandbox.plugins import open_backend
from tests.support.waiting import DEADLINE, eventually


class Yard:
    """Starts sandboxes under one task id of its own, and closes them all."""

    def __init__(self, backend, image, folder):
        self.backend = backend
        self.engine = backend.engine
        self.image = image
        self.task = f"test-{os.urandom(4).hex()}"
        self._owners = folder / "owners"
        self._held = contextlib.AsyncExitStack()
        self._started = []

    async def start(self, *, backend=None, image=None, options=None, **spec):
        opening = open_sandbox(
            backend or self.backend,
            SandboxSpec(**spec),
            image or self.image,
            task=self.task,
            owners=self._owners,
            **(options or {}),
        )
        self._started.append(await self._held.enter_async_context(opening))
        return self._started[-1]

    def reconnect(self, **environ):
        """Another connection to the engine, for as long as the `async with` lasts."""
        return open_backend({**os.environ, **environ}, self._owners.with_name("cache"))

    def remains(self):
        """The names of this yard's containers and volumes."""
        api, filters = self.engine.api, {"label": f"{TASK_LABEL}={self.task}"}
        containers = [found["Names"][0][1:] for found in api.containers(all=True, filters=filters)]
        return containers + [volume["Name"] for volume in api.volumes(filters)["Volumes"] or ()]

    def derive(self, dockerfile):
        """The image's base with more instructions, for as long as the `with` lasts."""
        return _derived(self.engine.api, self.image, f"sandtower-{self.task}", dockerfile)

    async def close(self):
        await asyncio.gather(*(sandbox.close() for sandbox in self._started))
        await eventually(lambda: not self.remains(), "the sandboxes to be gone")
        await self._held.aclose()


def base_of(api, image):
    """The image's own base if that is here. Some engines read a whole image at each step."""
    tags = (tag for layer in api.history(image.digest) for tag in layer["Tags"] or ())
    return next((tag for tag in tags if "sandtower-base:" in tag), image.reference)


@contextlib.contextmanager
def _derived(api, image, tag, dockerfile):
    text = f"FROM {base_of(api, image)}\n{textwrap.dedent(dockerfile)}"
    # A cached layer may be another worker's, and go when that worker removes its image.
    recipe = io.BytesIO(text.encode())
    log = list(api.build(fileobj=recipe, tag=tag, nocache=True, forcerm=True, decode=True))
    assert "error" not in log[-1], log
    try:
        yield image.model_copy(update={"reference": tag})
    finally:
        api.remove_image(tag, force=True)


def tar_of(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.uid, member.gid = len(content), 10001, 10001
            archive.addfile(member, io.BytesIO(content))
    return [data.getvalue()]


async def python(sandbox, source, **options):
    return await _run(sandbox, "python", source, **options)


async def shell(sandbox, source, **options):
    return await _run(sandbox, "sh", source, **options)


async def _run(sandbox, language, source, clock=None, on_output=None):
    code = Code(language=language, code=textwrap.dedent(source).lstrip("\n"))
    return await sandbox.run(code, clock or Stopwatch(DEADLINE), on_output)


class Running:
    """A block that has printed `ready` and goes on."""

    @classmethod
    async def start(cls, sandbox, source, language="python"):
        self = cls()
        self.clock, self.pieces = Stopwatch(10 * DEADLINE), []
        self.task = asyncio.create_task(
            _run(sandbox, language, source, self.clock, self.pieces.append)
        )
        await eventually(lambda: "ready" in "".join(self.pieces) or self.task.done(), "`ready`")
        assert not self.task.done(), self.task.result()
        return self

    async def time_out(self):
        self.clock.limit = 0
        return await self.task


async def commands(sandbox):
    """What runs in a sandbox, apart from Sandtower's own processes."""
    found = await sandbox.processes()
    return sorted(p.command for p in found if p.role != "sandtower" and p.state != "Z")


async def warmed(sandbox):
    """The pid of the Python that waits for the next block, once it has stopped at its gate."""

    async def at_gate():
        found = await sandbox.processes()
        return [p for p in found if p.command == "python, with no code yet" and p.state == "S"]

    sandbox.expect_block("python")
    (process,) = await eventually(at_gate, "a waiting Python")
    assert process.role == "sandtower"
    return process.pid
