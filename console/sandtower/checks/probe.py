"""A look at a sandbox from inside, alone or beside AutoGen's stock executor."""

import contextlib
import os
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

import pydantic

from sandtower.checks.holdups import unless_held_up
from sandtower.checks.scorecard import Sight, score
from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.model import Model
from sandtower.core.readings import Image
from sandtower.core.spec import Budget, SandboxSpec
from sandtower.core.text import one_line
from sandtower.sandbox.api import Backend, Progress
from sandtower.sandbox.host_commands import CommandFailed, run_command
from sandtower.sandbox.opening import open_sandbox
from sandtower.settings.backend import locate_backend, open_home_backend
from sandtower.settings.home import Home


class ProbeRow(Model):
    """What the probe saw of one wall, in a sandbox and perhaps in AutoGen's own executor."""

    check: str
    sandtower: str
    ok: bool | None  # None where the runtime hides it, as gVisor does its limits
    stock: str | None = None
    stock_ok: bool | None = None


async def probe(
    home: Home, environ: Mapping[str, str], spec: SandboxSpec, compare: bool, progress: Progress
) -> list[ProbeRow]:
    if compare and not locate_backend(home, environ).local:
        raise UsageError(
            "AutoGen's executor mounts a folder of this machine, so it cannot run on a remote "
            "engine or a cluster. Leave --compare out, or use a local Docker engine."
        )
    home.create()
    async with open_home_backend(home, environ) as backend:
        image = await backend.image(spec.image, progress, environ)
        own = await backend.image_variables(image)
        progress("Looking at a sandbox from inside")
        sight, runtime = await unless_held_up(backend, _in_sandbox(backend, home, spec, image))
        as_run = spec.model_copy(update={"runtime": runtime})
        ours = score(sight, as_run, os.environ, own, backend.target.folders)
        rows = [
            ProbeRow(check=check, sandtower=found, ok=ok) for check, (found, ok) in ours.items()
        ]
        if not compare:
            return rows
        progress("Looking at AutoGen's stock executor, with the same image")
        stock = score(await _in_stock(backend, image), SandboxSpec(), os.environ, own)
    user = stock["user"]
    if user.ok:
        stock["user"] = user._replace(found=f"{user.found} (only by this image's choice)")
    return [
        row.model_copy(update={"stock": found, "stock_ok": ok})
        for row, (found, ok) in zip(rows, stock.values(), strict=True)
    ]


async def _in_sandbox(
    backend: Backend, home: Home, spec: SandboxSpec, image: Image
) -> tuple[Sight, str]:
    """Also gives the runtime, which may be the engine's default."""
    secrets = {name: os.environ[name] for name in spec.env if name in os.environ}
    async with open_sandbox(
        backend, spec, image, task="probe", owners=home.owners, secrets=secrets
    ) as sandbox:
        block = Code(language="python", code=_program())
        execution = await sandbox.run(block, Stopwatch(Budget().block_timeout))
    return _parse(execution.output.splitlines()), sandbox.receipt.runtime


async def _in_stock(backend: Backend, image: Image) -> Sight:
    name = f"autogen-code-exec-{uuid.uuid4()}"
    with tempfile.TemporaryDirectory(prefix="sandtower-probe-") as private:
        folder = _open_folder(Path(private))
        program = [sys.executable, "-P", "-m", "sandtower.teams.autogen.stock"]
        environ = {
            "DOCKER_HOST": backend.target.address,
            "DOCKER_TLS_VERIFY": "",
            "DOCKER_CERT_PATH": "",
        }
        try:
            return _parse(
                await run_command(
                    [*program, image.digest, name, folder, _program()], environ=environ
                )
            )
        except CommandFailed as error:
            raise SandtowerError(
                f"AutoGen's executor did not run: {error}. It needs an engine that shares this "
                "machine's folders. Leave --compare out."
            ) from error
        finally:
            for remnant in await backend.leftovers():
                if remnant.name == name:
                    await backend.reap(remnant)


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
