"""A live trial: start a sandbox in another process, kill that process, and watch the sandbox go."""

import asyncio
import contextlib
import sys
from pathlib import Path

from sandtower.checks.finding import Finding, fail, failed, ok
from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model
from sandtower.core.readings import Image, Receipt
from sandtower.core.spec import EngineAddress, SandboxSpec
from sandtower.core.text import one_line
from sandtower.sandbox.backends.docker.container import start_sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.survey import discard, goes_away
from sandtower.sandbox.owner import Owner

_PATIENCE = 30


class _Order(Model):
    address: EngineAddress
    spec: SandboxSpec
    image: Image
    owners: Path


class _Started(Model):
    container: str
    receipt: Receipt


async def try_lifeline(
    engine: Engine, spec: SandboxSpec, image: Image, owners: Path
) -> list[Finding]:
    spec = spec.model_copy(update={"env": ()})  # the trial needs no secrets
    order = _Order(address=engine.address, spec=spec, image=image, owners=owners)
    pipe = asyncio.subprocess.PIPE
    holder = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, order.model_dump_json()), stdin=pipe, stdout=pipe
    )
    assert holder.stdout is not None
    try:
        line = (await holder.stdout.readline()).decode(errors="replace")
    finally:
        with contextlib.suppress(ProcessLookupError):
            holder.kill()
        await holder.wait()
    if not line.startswith("{"):
        return [failed("sandbox", SandtowerError(one_line(line, 600) or "None would start."))]
    started = _Started.model_validate_json(line)
    verified = sum(check.ok is True for check in started.receipt.checks)
    findings = [ok("sandbox", f"One started, and {verified} settings were read back as asked.")]
    if await goes_away(engine, started.container, _PATIENCE):
        return [*findings, ok("lifeline", "That sandbox went away when its owner was killed.")]
    await discard(engine, started.container)
    detail = f"A sandbox outlived its killed owner by {_PATIENCE} seconds."
    fix = "Reach the engine with no proxy in between, or run `sandtower reap --yes` from cron."
    return [*findings, fail("lifeline", detail, fix)]


async def _hold(order: _Order) -> None:
    try:
        engine, owner = await Engine.connect(order.address), Owner.claim(order.owners)
        sandbox = await start_sandbox(engine, order.spec, order.image, task="doctor", owner=owner)
    except SandtowerError as error:
        print(one_line(str(error), 600), flush=True)
        return
    print(_Started(container=sandbox.name, receipt=sandbox.receipt).model_dump_json(), flush=True)
    await asyncio.to_thread(sys.stdin.read)  # which also ends if the doctor dies first


if __name__ == "__main__":
    asyncio.run(_hold(_Order.model_validate_json(sys.argv[1])))
