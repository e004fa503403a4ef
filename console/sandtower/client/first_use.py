"""Building Sandtower's image before the first task needs it."""

import os

from sandtower.sandbox.api import Progress
from sandtower.sandbox.plugins import plugin
from sandtower.settings.backend import choose_backend, open_home_backend
from sandtower.settings.home import Home


async def build_on_first_use(home: Home, progress: Progress) -> None:
    """The supervisor could do it too, but it lacks the user's proxy and index settings."""
    if not plugin(choose_backend(home, os.environ).name).has_built_image(home.cache):
        home.create()
        async with open_home_backend(home) as backend:
            await backend.image(None, progress)
