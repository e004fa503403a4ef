"""A live trial: another process starts a sandbox and runs a block. Then that process is killed."""

import asyncio
import contextlib
import sys
import time
from pathlib import Path

from sandtower.checks.holdups import unless_held_up
from sandtower.checks.trial_block import try_block
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, fail, from_error, ok
from sandtower.core.model import Model
from sandtower.core.readings import Image, Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.sandbox.api import Backend, Remnant, Target
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.plugins import open_target
from sandtower.settings.home import Home

_PATIENCE = 30


class _Order(Model):
    target: Target
    spec: SandboxSpec
    image: Image


class _Started(Model):
    container: str
    receipt: Receipt
    block: Finding


async def try_lifeline(
    backend: Backend, spec: SandboxSpec, image: Image, home: Home
) -> list[Finding]:
    spec = spec.model_copy(update={"env": ()})  # the trial needs no secrets
    order = _Order(target=backend.target, spec=spec, image=image).model_dump_json()
    pipe = asyncio.subprocess.PIPE
    holder = await asyncio.create_subprocess_exec(
        # The paths need not be UTF-8, so they stay out of the JSON.
        *(sys.executable, "-P", "-m", __name__, home.owners, home.cache),
        stdin=pipe,
        stdout=pipe,
    )
    assert holder.stdin is not None
    assert holder.stdout is not None
    try:
        # The target may hold the user's variables, which `ps` would show among the arguments.
        holder.stdin.write(f"{order}\n".encode())
        line = (await holder.stdout.readline()).decode(errors="replace")
    finally:
        with contextlib.suppress(ProcessLookupError):
            holder.kill()
        await holder.wait()
    if not line.startswith("{"):
        return [from_error("sandbox", SandtowerError(one_line(line, 600) or "None would start."))]
    started = _Started.model_validate_json(line)
    verified = sum(check.ok is True for check in started.receipt.checks)
    detail = f"One started, and {verified} settings were read back as asked."
    findings = [ok("sandbox", detail), started.block]
    patience = _PATIENCE + backend.info.grace
    if (survivor := await _survivor(backend, started.container, patience)) is None:
        return [*findings, ok("lifeline", "That sandbox went away when its owner was killed.")]
    await backend.reap(survivor)
    detail = f"A sandbox outlived its killed owner by {patience:.0f} seconds."
    fix = "Reach the back end with no proxy in between, or run `sandtower reap --yes` from cron."
    return [*findings, fail("lifeline", detail, fix)]


async def _survivor(backend: Backend, container: str, patience: float) -> Remnant | None:
    """The container, if it is still there when the patience has run out."""
    deadline = time.monotonic() + patience
    while True:
        found = next((one for one in await backend.leftovers() if one.name == container), None)
        if found is None or time.monotonic() >= deadline:
            return found
        await asyncio.sleep(1 if backend.info.grace else 0.2)


async def _hold(order: _Order, owners: Path, cache: Path) -> None:
    try:
        async with open_target(order.target, cache) as backend, contextlib.AsyncExitStack() as held:
            opening = open_sandbox(backend, order.spec, order.image, task="doctor", owners=owners)
            sandbox = await unless_held_up(backend, held.enter_async_context(opening))
            block = await try_block(sandbox)
            started = _Started(container=sandbox.name, receipt=sandbox.receipt, block=block)
            print(started.model_dump_json(), flush=True)
            await asyncio.to_thread(sys.stdin.read)  # which also ends if the doctor dies first
    except SandtowerError as error:
        print(one_line(str(error), 600), flush=True)


if __name__ == "__main__":
    asyncio.run(
        _hold(_Order.model_validate_json(sys.stdin.buffer.readline()), *map(Path, sys.argv[1:]))
    )
