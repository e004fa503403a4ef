"""The suite that every back end must pass. It knows only `sandbox/api.py` and what is above it.

Its blocks keep to the few commands of `sh` that the in-memory back end has too.
"""

import os

import pytest

from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.opening import open_sandbox
from sandtower.sandbox.plugins import open_backend
from tests.support.memory.backend import MemoryBackend, installed
from tests.support.waiting import eventually


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("--backend") or ["memory", "plain-memory", "docker"]
    marks = {"docker": [pytest.mark.docker]}
    metafunc.parametrize("backend_name", [pytest.param(n, marks=marks.get(n, [])) for n in names])


class Site:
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


@pytest.fixture
def prepared_home(backend_name, request):
    return request.getfixturevalue("docker_home" if backend_name == "docker" else "home")


@pytest.fixture
async def site(backend_name, prepared_home):
    # "plain-memory" has none of the optional abilities. Any other back end ignores this.
    with installed(MemoryBackend(able=backend_name != "plain-memory")):
        environ = {**os.environ, "SANDTOWER_BACKEND": backend_name.removeprefix("plain-")}
        async with open_backend(environ, prepared_home.cache) as backend:
            site = Site(backend, await backend.image(None, print), prepared_home.owners)
            yield site
            await eventually(site.is_clean, "the test's containers to be gone")


@pytest.fixture
async def sandbox(site):
    async with site.open() as sandbox:
        yield sandbox
