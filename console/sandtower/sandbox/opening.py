"""The one way to open a sandbox."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from types import MappingProxyType

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.readings import Image
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.sandbox.api import Backend, StartFailed
from sandtower.sandbox.live import Sandbox
from sandtower.sandbox.mounts import check_mount
from sandtower.sandbox.owner import claimed
from sandtower.sandbox.runtime.programs import ProgramFailed

_USUAL_LIMITS = Limits()
_TOO_SLOW = (
    "The sandbox did not start in time. Its host may be overloaded: "
    "run fewer tasks at once with `sandtower slots N`, and resume."
)


@contextlib.asynccontextmanager
async def open_sandbox(
    backend: Backend,
    spec: SandboxSpec,
    image: Image,
    *,
    task: str,
    owners: Path,
    secrets: Mapping[str, str] = MappingProxyType({}),
    limits: Limits = _USUAL_LIMITS,
) -> AsyncIterator[Sandbox]:
    """A running sandbox whose hardening has been read back. However the block ends, it goes.

    Each has an owner of its own in the folder `owners`, so that whatever a failed removal leaves is
    a provable orphan, even while this process lives.
    """
    backend.validate(spec)
    if spec.kernel:
        _require_ipython(image)
    for mount in spec.mounts:
        await asyncio.to_thread(check_mount, mount, backend.target)
    async with claimed(owners) as owner:
        try:
            container = await backend.start(spec, image, task, owner, limits)
        except StartFailed as error:
            raise _did_not_start(str(error), spec, image) from error
        sandbox = Sandbox(backend, container, spec, secrets, limits)
        try:
            await sandbox.start()
        except BaseException as error:
            await sandbox.close()
            if isinstance(error, TimeoutError):
                raise SandtowerError(_TOO_SLOW, "sandbox") from error
            # A back end that outlasts a cut has heard from the container, so Python did start.
            if isinstance(error, SandboxLost) and backend.info.grace and not sandbox.last_words:
                raise
            if isinstance(error, ProgramFailed | SandboxLost):
                raise _did_not_start(sandbox.last_words or str(error), spec, image) from error
            raise
        try:
            yield sandbox
        finally:
            await sandbox.close()


def _require_ipython(image: Image) -> None:
    """It must be the image's own, since no block may supply the program that runs the others."""
    if not any(package.lower().startswith("ipython ") for package in image.packages):
        raise SandtowerError(
            f"The image {one_line(image.reference)} has no IPython, which a kernel needs. "
            "Add `RUN pip install ipython` to its Dockerfile, or run the task with no kernel.",
            "image",
        )


def _did_not_start(reason: str, spec: SandboxSpec, image: Image) -> SandtowerError:
    return SandtowerError(
        f"The sandbox did not start: {reason.rstrip('.')}. Check that any user can run `python` in "
        f"{image.reference}, and that --memory {format_size(spec.memory).lower()} and "
        f"--pids {spec.pids} leave room for it.",
        "sandbox",
    )
