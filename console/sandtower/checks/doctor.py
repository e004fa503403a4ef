"""Whether this machine is ready for tasks, and what to do where it is not."""

import os
import shlex
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from sandtower.checks.holdups import unless_held_up
from sandtower.checks.lifeline import try_lifeline
from sandtower.checks.model import examine_model
from sandtower.checks.store import examine_store
from sandtower.client.connection import Connection
from sandtower.client.launch import NotRunning
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, from_error, ok, warn
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import GIB, format_size, plural
from sandtower.sandbox.api import Backend
from sandtower.settings.backend import open_home_backend
from sandtower.settings.home import Home, require_room
from sandtower.settings.resolve import plan_tasks


async def examine(
    home: Home, environ: Mapping[str, str], flags: Mapping[str, object] = {}, *, call: bool = False
) -> list[Finding]:
    """Changes no setting and builds no image. It asks the back end, and with `call` the model."""
    local = [_home(home), *await _supervisor(home), *await examine_store(home)]
    spec = SandboxSpec()
    try:
        plan = plan_tasks(home, environ, Path.cwd(), prompts=["doctor"], flags=flags)
    except SandtowerError as error:
        local.append(from_error("settings", error))
    else:
        local += [_settings(home), await examine_model(plan.specs[0], plan.credentials, call=call)]
        spec = plan.specs[0].sandbox
    findings = []
    try:
        async with open_home_backend(home, environ) as backend:
            findings += await backend.doctor()
            if local[0].status != "fail":  # containers are owned through a lock in the home
                findings += await _sandbox(backend, home, spec)
    except SandtowerError as error:
        if error.code == "settings":
            detail = "Not tried: config.toml says which back end to use, and it is broken."
            findings.append(warn("engine", detail, "Mend it, and run this again."))
        else:
            findings.append(from_error("engine", error))
    return findings + local


async def _sandbox(backend: Backend, home: Home, spec: SandboxSpec) -> list[Finding]:
    try:
        image = await unless_held_up(backend, backend.find_image(spec.image))
    except SandtowerError as error:
        return [from_error("image", error)]
    if image is None:
        command = "sandtower probe" if spec.image else "sandtower image build"
        return [
            warn("image", "The back end does not have it yet.", f"Run `{command}`, or any task."),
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


async def _supervisor(home: Home) -> list[Finding]:
    try:
        async with await Connection.open(home, start=False) as connection:
            found = connection.supervisor
    except NotRunning:
        return []
    except SandtowerError as error:
        return [from_error("supervisor", error)]
    return [ok("supervisor", f"Version {found.version} runs, with pid {found.pid}.")]


def _home(home: Home) -> Finding:
    try:
        home.create()
        require_room(home.data)
        mode, free = stat.S_IMODE(home.data.stat().st_mode), shutil.disk_usage(home.data).free
    except SandtowerError as error:
        return from_error("home", error)
    if mode & 0o077:
        detail = f"Other users can enter {home.data}, which holds transcripts and files."
        return warn("home", detail, f"Run `chmod 700 {shlex.quote(str(home.data))}`.")
    detail = f"{home.data} is private, with {format_size(free)} free."
    if free < GIB:
        return warn("home", detail, "Run `sandtower prune`, or free space on that disk.")
    return ok("home", detail)
