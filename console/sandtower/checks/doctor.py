"""Whether this machine is ready for tasks, and what to do where it is not."""

import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sandtower.checks.lifeline import try_lifeline
from sandtower.checks.model import examine_model
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, fail, from_error, ok, warn
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import GIB, format_size, plural
from sandtower.sandbox.api import Backend
from sandtower.sandbox.plugins import open_backend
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
        local.append(from_error("settings", error))
    else:
        local += [_settings(home), await examine_model(plan.specs[0], plan.credentials, call=call)]
        spec = plan.specs[0].sandbox
    findings = []
    try:
        async with open_backend(environ, home.cache) as backend:
            findings += await backend.doctor()
            if local[0].status != "fail":  # containers are owned through a lock in the home
                findings += await _sandbox(backend, home, spec)
    except SandtowerError as error:
        findings.append(from_error("engine", error))
    return findings + local


async def _sandbox(backend: Backend, home: Home, spec: SandboxSpec) -> list[Finding]:
    try:
        image = await backend.find_image(spec.image)
    except SandtowerError as error:
        return [from_error("image", error)]
    if image is None:
        command = "sandtower probe" if spec.image else "sandtower image build"
        return [
            warn("image", "The engine does not have it yet.", f"Run `{command}`, or any task."),
            warn("lifeline", "Not tried: that takes the image.", "Get it, and run this again."),
        ]
    packages = plural(len(image.packages), "package")
    return [
        ok("image", f"{image.reference}, with Python {image.python} and {packages}."),
        *await try_lifeline(backend, spec, image, home),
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
        return [from_error("journal", error)]
    return [ok("journal", f"Intact, {format_size(home.journal.stat().st_size)}.")]


def _home(home: Home) -> Finding:
    try:
        home.create()
        with tempfile.TemporaryFile(dir=home.data) as trial:
            trial.write(b"\0")
        mode, free = stat.S_IMODE(home.data.stat().st_mode), shutil.disk_usage(home.data).free
    except SandtowerError as error:
        return from_error("home", error)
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
