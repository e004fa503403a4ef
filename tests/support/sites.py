"""Any back end, opened for one test."""

import contextlib
import os
import shutil

from filelock import FileLock

from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.opening import open_sandbox
from sandtower.settings.backend import open_home_backend
from tests.support.waiting import eventually


class BackendSite:
    """One back end, with a task id and a folder of owners that only this test uses."""

    def __init__(self, backend, image, owners):
        self.backend, self.image, self.owners = backend, image, owners
        self.task = f"conformance-{os.urandom(4).hex()}"

    def open(self, secrets=None, **spec):
        options = {"task": self.task, "owners": self.owners, "secrets": secrets or {}}
        return open_sandbox(self.backend, SandboxSpec(**spec), self.image, **options)

    async def remnants(self):
        return [found for found in await self.backend.leftovers() if found.task == self.task]

    async def is_clean(self):
        return not await self.remnants()


@contextlib.asynccontextmanager
async def open_site(home, environ):
    async with open_home_backend(home, environ) as backend:
        site = BackendSite(backend, await backend.image(None, print), home.owners)
        yield site
        await eventually(site.is_clean, "the test's containers to be gone")


async def learn_image(home, environ, shared_cache):
    """Have a home know the image, which only the first test of a run looks into."""
    with FileLock(shared_cache.with_suffix(".lock")):
        if shared_cache.is_dir():
            shutil.copytree(shared_cache, home.cache, dirs_exist_ok=True)
        else:
            async with open_site(home, environ):
                shutil.copytree(home.cache, shared_cache)
