"""Reaching the engine from this process. The SDK is slow to import, so it waits until then."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from sandtower.cli.output import note
from sandtower.sandbox.image.recipe import own_recipe
from sandtower.settings.engine import resolve_engine
from sandtower.settings.home import Home

if TYPE_CHECKING:
    from sandtower.sandbox.engine import Engine


@contextlib.asynccontextmanager
async def open_engine() -> AsyncIterator["Engine"]:
    from sandtower.sandbox.engine import Engine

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
    from sandtower.sandbox.image.ensure import ensure_image

    home.create()
    async with open_engine() as engine:
        await ensure_image(engine, None, home.cache, note)
