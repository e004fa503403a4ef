"""Starting a sandbox: create it hardened, tie its lifeline, and read its settings back."""

import re
from collections.abc import Mapping
from secrets import token_hex
from types import MappingProxyType
from typing import Any

from docker.errors import APIError, NotFound

from sandtower.core.errors import SandboxLost, SandtowerError, UsageError
from sandtower.core.racing import to_the_end
from sandtower.core.readings import Image
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.core.units import format_size
from sandtower.sandbox.api import Sandbox
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.handle import Handle
from sandtower.sandbox.backends.docker.hardening import container_config
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.owner import Owner
from sandtower.sandbox.runtime.live import LiveSandbox
from sandtower.sandbox.runtime.programs import ProgramFailed

_LIMITS = Limits()
_ATTACH = "attach?stream=1&stdin=1&stdout=1&stderr=1"


async def start_sandbox(
    engine: Engine,
    spec: SandboxSpec,
    image: Image,
    *,
    task: str,
    owner: Owner,
    secrets: Mapping[str, str] = MappingProxyType({}),
    limits: Limits = _LIMITS,
) -> Sandbox:
    """A running, verified sandbox. If this fails or is cancelled, nothing is left."""
    inherited = (await _inspect(engine, image)).get("Config") or {}
    config = container_config(engine, spec, image.reference, inherited, owner.labels(task), limits)
    name = f"sandtower-{re.sub('[^A-Za-z0-9_.-]', '-', task)[:40]}-{token_hex(3)}"
    handle = Handle(engine, name)
    sandbox = None
    try:
        # A request in flight cannot be called back, and would outlive the clean-up.
        await to_the_end(engine.call(engine.api.create_container_from_config, config, name))
        lifeline = await Stream.open(engine, "POST", f"/containers/{name}/{_ATTACH}")
        sandbox = LiveSandbox(handle, lifeline, spec, image, secrets, limits)
        await to_the_end(engine.call(engine.api.start, name))
        await sandbox.verify()
    except BaseException as error:
        await to_the_end(sandbox.close() if sandbox else handle.remove())
        if isinstance(error, APIError):
            raise _refusal(explain(error), spec, image) from error
        if sandbox and isinstance(error, ProgramFailed | SandboxLost | TimeoutError):
            raise _stillborn(sandbox.last_words or str(error), spec, image) from error
        raise
    return sandbox


async def _inspect(engine: Engine, image: Image) -> Mapping[str, Any]:
    try:
        return dict(await engine.call(engine.api.inspect_image, image.reference))
    except NotFound as error:
        raise SandtowerError(
            f"The image {image.reference} is no longer on the engine. Pull or build it again.",
            "image",
        ) from error
    except APIError as error:
        raise SandtowerError(f"Docker refused the image: {explain(error)}.", "image") from error


def _refusal(words: str, spec: SandboxSpec, image: Image) -> SandtowerError:
    if missing := re.search("bind source path does not exist: (.*)", words):
        return UsageError(
            f"Cannot mount {missing[1]}: the engine's host has no such path. "
            "Check --mount, or copy the data in with --input."
        )
    if spec.gpus and re.search("device driver|nvidia|gpu", words, re.IGNORECASE):
        return SandtowerError(
            f"The engine cannot give the sandbox a GPU: {words}. "
            "Install the NVIDIA Container Toolkit there, or leave out --gpus.",
            "sandbox",
        )
    return _stillborn(words, spec, image)


def _stillborn(words: str, spec: SandboxSpec, image: Image) -> SandtowerError:
    return SandtowerError(
        f"The sandbox did not start: {words.rstrip('.')}. Check that any user can run `python` in "
        f"{image.reference}, and that --memory {format_size(spec.memory).lower()} and "
        f"--pids {spec.pids} leave room for it.",
        "sandbox",
    )
