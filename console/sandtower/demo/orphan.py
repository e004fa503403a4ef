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
from sandtower.sandbox.opening import open_sandbox
from sandtower.settings.backend import open_home_backend
from sandtower.settings.home import Home

_WORK = Code(language="sh", code="echo 'Unsaved work. The reaper can rescue it.' > notes.txt")


async def abandon_sandbox(home: Home) -> NoReturn:
    async with open_home_backend(home) as backend:
        image = await backend.image(None, lambda _: None)
        async with open_sandbox(
            backend, SandboxSpec(), image, task="demo-orphan", owners=home.demo_owners
        ) as sandbox:
            await sandbox.run(_WORK, Stopwatch(60))
            await sandbox.set_paused(True)
            print(sandbox.name, flush=True)
            os._exit(0)  # with no clean-up, as in a crash


if __name__ == "__main__":
    try:
        asyncio.run(abandon_sandbox(Home.find()))
    except SandtowerError as error:
        print(error)
        sys.exit(1)
