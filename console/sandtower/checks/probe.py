"""A look at a sandbox from inside, alone or beside AutoGen's stock executor."""

import contextlib
import os
import sys
import tempfile
import uuid
from pathlib import Path

import pydantic

from sandtower.checks.scorecard import Sight, score
from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.model import Model
from sandtower.core.readings import Image
from sandtower.core.spec import Budget, EngineAddress, SandboxSpec
from sandtower.core.text import one_line
from sandtower.sandbox.backends.docker.container import start_sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image.ensure import ensure_image
from sandtower.sandbox.backends.docker.image.host import Progress, ToolFailed, run_tool
from sandtower.sandbox.backends.docker.survey import discard, image_variables
from sandtower.sandbox.owner import Owner
from sandtower.settings.home import Home


class Row(Model):
    check: str
    sandtower: str
    ok: bool | None  # None where the runtime hides it, as gVisor does its limits
    stock: str | None = None
    stock_ok: bool | None = None


async def probe(
    home: Home, address: EngineAddress, spec: SandboxSpec, compare: bool, progress: Progress
) -> list[Row]:
    if compare and not address.host.startswith("unix://"):
        raise UsageError(
            "AutoGen's executor mounts a folder of this machine, so it cannot run on a remote "
            "engine. Leave --compare out, or use a local engine."
        )
    home.create()
    with contextlib.closing(await Engine.connect(address)) as engine:
        image = await ensure_image(engine, spec.image, home.cache, progress)
        own = await image_variables(engine, image.digest)
        progress("Looking at a sandbox from inside")
        sight, runtime = await _in_sandbox(engine, home, spec, image)
        ours = score(sight, spec.model_copy(update={"runtime": runtime}), os.environ, own)
        rows = [Row(check=check, sandtower=found, ok=ok) for check, (found, ok) in ours.items()]
        if not compare:
            return rows
        progress("Looking at AutoGen's stock executor, with the same image")
        stock = score(await _in_stock(engine, image), SandboxSpec(), os.environ, own)
    user = stock["user"]
    if user.ok:
        stock["user"] = user._replace(found=f"{user.found} (only by this image's choice)")
    return [
        row.model_copy(update={"stock": found, "stock_ok": ok})
        for row, (found, ok) in zip(rows, stock.values(), strict=True)
    ]


async def _in_sandbox(
    engine: Engine, home: Home, spec: SandboxSpec, image: Image
) -> tuple[Sight, str]:
    """Also gives the runtime, which may be the engine's default."""
    secrets = {name: os.environ[name] for name in spec.env if name in os.environ}
    async with contextlib.AsyncExitStack() as stack:
        owner = Owner.claim(home.owners)
        stack.callback(owner.release)
        sandbox = await start_sandbox(
            engine, spec, image, task="probe", owner=owner, secrets=secrets
        )
        stack.push_async_callback(sandbox.close)
        block = Code(language="python", code=_program())
        execution = await sandbox.run(block, Stopwatch(Budget().block_timeout))
    return _parse(execution.output.splitlines()), sandbox.receipt.runtime


async def _in_stock(engine: Engine, image: Image) -> Sight:
    name = f"autogen-code-exec-{uuid.uuid4()}"
    with tempfile.TemporaryDirectory(prefix="sandtower-probe-") as private:
        folder = _open_folder(Path(private))
        program = [sys.executable, "-P", "-m", "sandtower.teams.stock"]
        environ = {
            "DOCKER_HOST": engine.address.host,
            "DOCKER_TLS_VERIFY": "",
            "DOCKER_CERT_PATH": "",
        }
        try:
            return _parse(
                await run_tool([*program, image.digest, name, folder, _program()], environ=environ)
            )
        except ToolFailed as error:
            raise SandtowerError(
                f"AutoGen's executor did not run: {error}. It needs an engine that shares this "
                "machine's folders. Leave --compare out."
            ) from error
        finally:
            await discard(engine, name)


def _open_folder(parent: Path) -> Path:
    """One that the image's user can use, as root could in the executor's usual image."""
    folder = parent / "work"
    folder.mkdir()
    folder.chmod(0o777)
    return folder


def _program() -> str:
    return Path(__file__).with_name("inside.py").read_text(encoding="utf-8")


def _parse(output: list[str]) -> Sight:
    for line in output:
        with contextlib.suppress(pydantic.ValidationError):
            return Sight.model_validate_json(line)
    said = one_line(output[-1]) if output else "it printed nothing"
    raise SandtowerError(f"The probe did not finish: {said}. Try another image, or more memory.")
