"""A process that leaves a real orphan behind, and prints its name.

A sandbox normally goes when its owner dies. A paused one cannot, and that is the reaper's case.
"""

import asyncio
import os
import sys
from typing import NoReturn

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.sandbox.backends.docker.container import start_sandbox
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image.ensure import ensure_image
from sandtower.sandbox.owner import Owner
from sandtower.settings.home import Home

_WORK = Code(language="sh", code="echo 'Unsaved work. The reaper can rescue it.' > notes.txt")


async def abandon_sandbox(home: Home) -> NoReturn:
    engine = await Engine.connect(resolve_engine(os.environ))
    image = await ensure_image(engine, None, home.cache, lambda _: None)
    owner = Owner.claim(home.demo_owners)
    sandbox = await start_sandbox(engine, SandboxSpec(), image, task="demo-orphan", owner=owner)
    await sandbox.run(_WORK, Stopwatch(60))
    await sandbox.pause()
    print(sandbox.name, flush=True)
    os._exit(0)  # with no clean-up, as in a crash


if __name__ == "__main__":
    try:
        asyncio.run(abandon_sandbox(Home.find()))
    except SandtowerError as error:
        print(error)
        sys.exit(1)
