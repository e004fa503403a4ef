"""Reaching the engine from this process. The SDK is slow to import, so it waits until then."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Awaitable
from typing import TYPE_CHECKING, TypeVar

from sandtower.cli.output import note
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.sandbox.backends.docker.image.recipe import own_recipe
from sandtower.settings.home import Home

if TYPE_CHECKING:
    from sandtower.sandbox.backends.docker.engine import Engine

T = TypeVar("T")


def run_tidily(work: Awaitable[T]) -> T:
    """For work that makes containers or images: SIGTERM lets it clean up, as Ctrl+C does."""

    async def cancellable() -> T:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await work

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None


@contextlib.asynccontextmanager
async def open_engine() -> AsyncIterator["Engine"]:
    from sandtower.sandbox.backends.docker.engine import Engine

    engine = await Engine.connect(resolve_engine(os.environ))
    try:
        yield engine
    finally:
        engine.close()


async def build_on_first_use(home: Home) -> None:
    """The supervisor could do it too, but it lacks the user's proxy and index settings."""
    tag = own_recipe().tag.encode()
    if any(tag in known.read_bytes() for known in home.cache.glob("image-*.json")):
        return
    from sandtower.sandbox.backends.docker.image.ensure import ensure_image

    home.create()
    async with open_engine() as engine:
        await ensure_image(engine, None, home.cache, note)
