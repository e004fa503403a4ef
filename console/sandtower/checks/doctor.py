"""Whether this machine is ready for tasks, and what to do where it is not."""

import contextlib
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sandtower.checks.daemon import judge_daemon
from sandtower.checks.finding import Finding, fail, failed, ok, warn
from sandtower.checks.lifeline import try_lifeline
from sandtower.checks.model import examine_model
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import GIB, format_size, plural
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image.ensure import present_image
from sandtower.sandbox.backends.docker.survey import daemon_settings
from sandtower.settings.home import Home
from sandtower.settings.resolve import plan_tasks
from sandtower.supervisor.journal.schema import verify


async def examine(
    home: Home, environ: Mapping[str, str], flags: Mapping[str, object] = {}, *, call: bool = False
) -> list[Finding]:
    """Changes no setting and builds no image. It contacts the engine, and with `call` the model."""
    local, spec = [_home(home), *_journal(home)], SandboxSpec()
    try:
        plan = plan_tasks(home, environ, Path.cwd(), prompts=["doctor"], flags=flags)
    except SandtowerError as error:
        local.append(failed("settings", error))
    else:
        local += [_settings(home), await examine_model(plan.specs[0], plan.credentials, call=call)]
        spec = plan.specs[0].sandbox
    findings = []
    try:
        with contextlib.closing(await Engine.connect(resolve_engine(environ))) as engine:
            findings += [_engine(engine), *judge_daemon(engine.info, await daemon_settings(engine))]
            if local[0].status != "fail":  # containers are owned through a lock in the home
                findings += await _sandbox(engine, home, spec)
    except SandtowerError as error:
        findings.append(failed("engine", error))
    return findings + local


def _engine(engine: Engine) -> Finding:
    address, info = engine.address, engine.info
    detail = (
        f"Docker {info.version} at {address.host}, with {plural(info.cpus, 'CPU')} "
        f"and {format_size(info.memory)} of memory."
    )
    if address.host.startswith("tcp://") and not (address.tls and address.tls_verify):
        fix = "Use ssh://, or set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH."
        return warn("engine", f"{detail} The connection is not verified by TLS.", fix)
    return ok("engine", detail)


async def _sandbox(engine: Engine, home: Home, spec: SandboxSpec) -> list[Finding]:
    try:
        image = await present_image(engine, spec.image, home.cache)
    except SandtowerError as error:
        return [failed("image", error)]
    if image is None:
        command = f"docker pull {spec.image}" if spec.image else "sandtower image build"
        return [
            warn("image", "The engine does not have it yet.", f"Run `{command}`, or any task."),
            warn("lifeline", "Not tried: that takes the image.", "Get it, and run this again."),
        ]
    packages = plural(len(image.packages), "package")
    return [
        ok("image", f"{image.reference}, with Python {image.python} and {packages}."),
        *await try_lifeline(engine, spec, image, home.owners),
    ]


def _settings(home: Home) -> Finding:
    found = (
        "is valid" if os.access(home.config, os.F_OK) else "does not exist, so the defaults hold"
    )
    return ok("settings", f"{home.config} {found}.")


def _journal(home: Home) -> list[Finding]:
    if not os.access(home.journal, os.F_OK):
        return []
    try:
        verify(home.journal)
    except SandtowerError as error:
        return [failed("journal", error)]
    return [ok("journal", f"Intact, {format_size(home.journal.stat().st_size)}.")]


def _home(home: Home) -> Finding:
    try:
        home.create()
        with tempfile.TemporaryFile(dir=home.data) as trial:
            trial.write(b"\0")
        mode, free = stat.S_IMODE(home.data.stat().st_mode), shutil.disk_usage(home.data).free
    except SandtowerError as error:
        return failed("home", error)
    except OSError as error:
        fix = "Free some space, or set SANDTOWER_HOME to a folder that you can write."
        return fail("home", f"Cannot write in {home.data}: {error.strerror}.", fix)
    if mode & 0o077:
        detail = f"Other users can enter {home.data}, which holds transcripts and files."
        return warn("home", detail, f"Run `chmod 700 {shlex.quote(str(home.data))}`.")
    detail = f"{home.data} is private, with {format_size(free)} free."
    if free < GIB:
        return warn("home", detail, "Run `sandtower prune`, or free space on that disk.")
    return ok("home", detail)
